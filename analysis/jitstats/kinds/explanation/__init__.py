"""Where a mitigation's cost lies, and what removing its guards wins: the folders of explain."""
