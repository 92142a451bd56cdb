"""Steps that create, encode or select features."""
