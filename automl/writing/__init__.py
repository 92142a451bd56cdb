"""Output files: which paths may be written, atomic replacement, and the table formats."""
