"""Metrics of any text that run an encoder."""
