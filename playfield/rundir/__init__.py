"""A run on disk: its settings, logs and saved policies."""
