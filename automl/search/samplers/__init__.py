"""The sources of candidates. Samplers are independent of folds, processes and SQL."""
