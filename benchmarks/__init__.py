"""Timings beside the official packages and the fastest peers. Run them with `python -m benchmarks`."""
