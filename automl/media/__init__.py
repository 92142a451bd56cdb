"""Extracting features from text, images, audio, video and series once per run, and caching them."""
