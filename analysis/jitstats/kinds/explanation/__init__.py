"""Where a mitigation's cost lies, and what removing its sequences wins: the record, its estimates and its views."""
