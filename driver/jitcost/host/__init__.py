"""This machine: its cores, its load, its lock and its facts."""
