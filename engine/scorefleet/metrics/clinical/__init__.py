"""Metrics of radiology reports."""
