"""The store, summaries, intervals and tables."""
