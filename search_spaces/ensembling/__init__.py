"""Ensembling methods. Each component returns a function that wraps a learner."""
