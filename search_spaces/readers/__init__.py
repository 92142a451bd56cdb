"""Feature extractors: the feature steps for text, images, audio, video and series."""
