"""Tokenisers, and the steps that clean a text."""
