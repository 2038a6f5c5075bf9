"""Checks stored scores against the official packages."""
