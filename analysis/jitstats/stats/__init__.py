"""Statistics on plain numbers. Nothing here knows a file or a kind of folder."""
