"""Scoring files by ranges of rows, which workers read, score and store themselves."""
