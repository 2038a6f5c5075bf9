"""From rows' statistics to scores, intervals and tests."""
