"""Searching for good settings, on Optuna."""
