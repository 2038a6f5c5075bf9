"""The metrics, and their contract."""
