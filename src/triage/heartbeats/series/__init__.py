"""From rows to a series for each case and rank."""
