"""A prelude that a rename has outdated fails, where it would otherwise do nothing."""

import pytest

from helpers.preludes import run_prelude
from jitcost.core import defaults

IMPORT = "from jitcost.core import defaults\n"


@pytest.fixture(autouse=True)
def restore_attempts(monkeypatch):
    monkeypatch.setattr(defaults, "ATTEMPTS", defaults.ATTEMPTS)


def test_a_prelude_changes_what_exists():
    run_prelude(f"{IMPORT}defaults.ATTEMPTS = 7")
    assert defaults.ATTEMPTS == 7


@pytest.mark.parametrize(
    "assignment",
    [
        "defaults.RENAMED = 7",
        "defaults.ATTEMPTS, defaults.RENAMED = 7, 7",
        "if defaults.ATTEMPTS:\n    defaults.RENAMED = 7",
        "if not defaults.ATTEMPTS:\n    defaults.RENAMED = 7",
    ],
    ids=["alone", "among others", "in a branch", "in a branch that is not taken"],
)
def test_an_assignment_to_a_missing_attribute_is_refused(assignment):
    with pytest.raises(AttributeError, match=r"assigns to defaults\.RENAMED"):
        run_prelude(IMPORT + assignment)
    assert not hasattr(defaults, "RENAMED")
    assert defaults.ATTEMPTS != 7


def test_a_class_in_a_prelude_may_give_its_objects_new_attributes():
    counter = "class Counter:\n    def __init__(self):\n        self.count = 7\n"
    run_prelude(f"{IMPORT}{counter}defaults.ATTEMPTS = Counter().count")
    assert defaults.ATTEMPTS == 7
