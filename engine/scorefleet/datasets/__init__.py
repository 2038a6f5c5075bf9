"""Prepares a data set as a paper did."""
