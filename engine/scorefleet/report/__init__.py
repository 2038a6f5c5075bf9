"""What is shown of a run: tables, comparisons and the HTML page."""
