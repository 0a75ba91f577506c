"""The settings that keep a browser quiet must not change which of a page's rules apply."""

import pytest

from jitcost.arms.session import plain_session
from jitcost.harness.page import Content

SCRIPT = """
const queries = [
  "(prefers-reduced-motion: no-preference)",
  "(prefers-contrast: no-preference)",
  "(prefers-color-scheme: light)",
  "(forced-colors: none)",
  "(hover: hover)",
  "(any-hover: hover)",
  "(pointer: fine)",
  "(any-pointer: fine)",
  "(min-width: 850px) and (min-height: 650px)",
];
jitcost.operations.view = () => ({
  unmatched: queries.filter((query) => !matchMedia(query).matches),
  visibility: document.visibilityState,
  online: navigator.onLine,
});
"""


@pytest.mark.parametrize("browser", ["firefox", "chromium"])
def test_a_page_sees_the_foreground_tab_of_a_desktop(request, browser, tmp_path):
    script = tmp_path / "view.js"
    script.write_text(SCRIPT)
    with plain_session(request.getfixturevalue(browser)) as session:
        session.open(Content([script]), "view")
        view = session.page.call("view")
    assert view == {"unmatched": [], "visibility": "visible", "online": True}
