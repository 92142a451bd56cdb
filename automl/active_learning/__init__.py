"""Active learning: selecting the rows whose labels would improve a model most."""
