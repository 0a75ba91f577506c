"""Spares commands the rendering of figures that no test looks at, which takes up to seconds.

The figures are still built from the results, and the rest of the page is as users get it.
"""

from jitstats.render.drawing import Drawing

#: Tests of pages and exports use these commands, which always render.
_RENDERING = ("report", "compare")


def leave_blank(words, patch):
    """Blanks the figures of the command with those words. `patch` is like `setattr`."""
    if words and words[0] not in _RENDERING:
        patch(Drawing, "svg", "<svg></svg>")
