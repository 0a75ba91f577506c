"""An arm resolved, launched and verified."""
