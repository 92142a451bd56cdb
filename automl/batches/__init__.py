"""Batches: many fits that are listed in one jobs file and share one anchor store."""
