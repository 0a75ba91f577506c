"""What each command measures: a module for each experiment, and packages for their instruments."""
