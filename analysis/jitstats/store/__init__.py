"""The results folder: its format, reading, writing, integrity and migrations."""
