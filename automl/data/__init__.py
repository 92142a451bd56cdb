"""Data preparation: parsing, schema inference, encoding, folds and meta-features."""
