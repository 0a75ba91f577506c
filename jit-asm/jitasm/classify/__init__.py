"""Finds the guards and the checks in decoded instructions, and gives each its class."""
