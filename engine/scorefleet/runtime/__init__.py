"""Shards, the worker, and the two places that it runs."""
