"""How a cost changed from one build to another: in the same cells, or since stored results."""
