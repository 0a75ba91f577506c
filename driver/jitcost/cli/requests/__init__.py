"""Each command's options, as one typed request. A docstring is its command's help."""
