"""The metrics that score a fit."""
