"""Where a mitigation's cost lies, and what removing its guards saves: the folders of explain."""
