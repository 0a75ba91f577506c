"""Sets and reads the speculation controls of Linux processes, and ends process trees whole."""


class SpecError(Exception):
    """The kernel did not apply a requested state."""
