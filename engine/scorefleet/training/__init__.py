"""Scoring inside a training loop. Nothing here imports a trainer."""
