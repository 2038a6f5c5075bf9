"""Metrics that count words and characters, and what they alone share."""
