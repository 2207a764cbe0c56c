"""Batches of environments that speak in `TimeStep`s."""
