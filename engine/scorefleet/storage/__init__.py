"""The run directory: its store, its tables and its manifest."""
