"""Evolving a learning algorithm from basic mathematical operations, following AutoML-Zero (Real et al., 2020)."""
