"""Captures the machine code of launched arms into a results folder."""
