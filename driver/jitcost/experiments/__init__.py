"""What each command measures."""
