"""Learning algorithms as programs of basic mathematical operations on scalar, vector and matrix registers."""
