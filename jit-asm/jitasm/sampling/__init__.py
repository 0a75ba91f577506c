"""Where a thread spends its time."""
