"""From files and columns to aligned rows."""
