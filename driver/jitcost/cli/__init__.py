"""The command line: it reads options, starts an experiment, and prints the answer."""
