"""Combining fitted pipelines into a calibrated ensemble, and estimating its score."""
