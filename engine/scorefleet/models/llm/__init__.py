"""Language models for the judges: greedy generation here, or requests to a server."""
