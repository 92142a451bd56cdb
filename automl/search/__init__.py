"""The search for pipelines: sampling, racing and refitting them within a budget."""
