"""What is derived from results for people and for other tools: figures, the HTML page and the exports."""
