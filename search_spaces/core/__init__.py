"""Code that steps and learners share: losses, splits, media columns, input adapters and stored state."""
