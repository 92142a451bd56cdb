"""Describing and analyzing a fitted model: importance, drift, evaluation and the report."""
