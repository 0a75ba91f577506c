"""Finds which checks in a build's machine code have guards."""
