"""Observes the state that a page's JavaScript runs in, and checks it against an arm's."""

import json
import os
from contextlib import suppress

from jitasm import CaptureError
from jitcost.arms import canary, hardening
from jitcost.core.errors import LaunchFailure, Unverified
from jitcost.engines.base import Engine, Instance
from jitcost.harness.page import Content, Page
from jitstats.store.format import State
from specctl import status


def from_code(instance: Instance) -> State:
    """Returns what the engine cannot report, as the canary shows it in a page of its own."""
    try:
        return canary.fill_gaps(instance, instance.open(Content()))
    except CaptureError as error:
        raise Unverified(
            f"this build cannot report its JIT options, and its code cannot be read: {error}"
        ) from None


def effects(instance: Instance, wanted: State) -> State:
    """Returns the state of the hardening that `wanted` asks about, as its effect shows it."""
    try:
        return hardening.observe(instance, wanted)
    except CaptureError as error:
        raise Unverified(
            "jitcost verifies hardening by its effect on the machine code, and cannot read that "
            f"here: {error}"
        ) from None


def _other_threads(page: Page) -> list[status.ThreadState]:
    """Returns the state of each measured thread but the main one. Each has a state of its own."""
    states = []
    for tid in set(page.threads()) - {page.pid}:
        with suppress(FileNotFoundError, ProcessLookupError):  # A Worker may end at any moment.
            states.append(status.of_thread(page.pid, tid))
    return states


def _kernel_state(page: Page) -> State:
    pids = page.tree.pids()
    if page.pid not in pids:
        raise LaunchFailure(
            "the process that runs the JavaScript is gone, or is not one that jitcost started"
        )
    try:
        thread = status.of_thread(page.pid)
        others = _other_threads(page)
        # A browser adds filters to the page's process, so the wrapper's is counted at the root.
        root = status.of_thread(pids[0])
        is_filtered = status.has_more_filters(root, status.of_thread(os.getpid()))
    except OSError:
        raise LaunchFailure(
            "the process that runs the JavaScript died before it was verified"
        ) from None
    state: State = {"ssbd": thread.ssbd, "ssbd_status": thread.ssbd_text, "stibp": thread.stibp}
    if any(other.ssbd != thread.ssbd for other in others):
        state["ssbd"] = "differs between threads"
    if any(other.stibp != thread.stibp for other in others):
        state["stibp"] = "differs between threads"
    if others:
        state["threads"] = 1 + len(others)
    state["seccomp_filter"] = is_filtered and thread.seccomp
    return state


def observe(instance: Instance, page: Page, gaps: State) -> State:
    """Returns the page's whole state. `gaps` is this launch's answer from `from_code`."""
    kernel_state = _kernel_state(page)
    return instance.observe(page) | gaps | kernel_state


def _shown(value: object) -> str:
    return "unknown" if value is None else json.dumps(value)


def _side_by_side(wanted: State, observed: State, differing: list[str], source: str) -> list[str]:
    """Returns the lines of a table of both states."""
    rows = [("", "wanted", source, "")]
    for key, value in wanted.items():
        mark = "<- differs" if key in differing else ""
        rows.append((key, _shown(value), _shown(observed.get(key)), mark))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def check(
    arm: str, engine: Engine, wanted: State, observed: State, source: str = "observed"
) -> None:
    """Raises Unverified with wanted and observed side by side. What is unknown matches nothing."""
    differing = [
        key for key, value in wanted.items() if value is None or observed.get(key) != value
    ]
    if not differing:
        return
    lines = [
        (
            f"arm {arm} failed verification in {engine.title} {engine.version}, so it is not "
            "measured. Its observed state differs from the wanted one:"
        ),
        *_side_by_side(wanted, observed, differing, source),
    ]
    tiers_off = [
        key.removeprefix("tier:")
        for key, is_on in observed.items()
        if key.startswith("tier:") and is_on is False
    ]
    if tiers_off:
        lines.append(
            f"These JIT tiers are switched off: {', '.join(tiers_off)}. "
            "The mitigations can be seen only in the code that those tiers generate."
        )
    lines += engine.explain(wanted, observed)
    raise Unverified("\n".join(lines))
