"""A YAML file for each paper's protocol, and their reader."""
