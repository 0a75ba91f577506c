"""Which function a code object belongs to."""
