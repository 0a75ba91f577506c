"""What is asked, as plain data: studies, mitigations and prefs."""
