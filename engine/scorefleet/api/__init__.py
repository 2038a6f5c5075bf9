"""Scoring, labelling and selection, as Python and the commands call them."""
