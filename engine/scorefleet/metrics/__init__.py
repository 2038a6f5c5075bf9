"""The metric contract, the table of names, and one file a metric."""
