"""Opens a page, observes the state that its JavaScript runs in, and holds that against what an arm asks for."""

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
    """What the engine cannot report about itself, as the canary shows it in a page of its own."""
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
            f"hardening is verified by its effect, which cannot be seen here: {error}"
        ) from None


def _others(page: Page) -> list[status.ThreadState]:
    """The state is each thread's own. A Worker may end at any moment."""
    found = []
    for tid in set(page.threads()) - {page.pid}:
        with suppress(FileNotFoundError, ProcessLookupError):
            found.append(status.of_thread(page.pid, tid))
    return found


def observe(instance: Instance, page: Page, gaps: State) -> State:
    """`gaps` is this launch's answer from `from_code`."""
    pids = page.tree.pids()
    try:
        if page.pid not in pids:
            raise LaunchFailure(
                "the process that runs the JavaScript is gone, or is not one that jitcost started"
            )
        thread = status.of_thread(page.pid)
        others = _others(page)
        # A browser adds filters of its own to the page's process, so the wrapper's is counted at the root.
        filtered = status.has_more_filters(status.of_thread(pids[0]), status.of_thread(os.getpid()))
    except OSError:
        raise LaunchFailure(
            "the process that runs the JavaScript died before it was verified"
        ) from None
    kernel: State = {"ssbd": thread.ssbd, "ssbd_status": thread.ssbd_text, "stibp": thread.stibp}
    for key in ("ssbd", "stibp"):
        if any(getattr(other, key) != kernel[key] for other in others):
            kernel[key] = "differs between threads"
    if others:
        kernel["threads"] = 1 + len(others)
    return instance.observe(page) | gaps | kernel | {"seccomp_filter": filtered and thread.seccomp}


def _shown(value: object) -> str:
    return "unknown" if value is None else json.dumps(value)


def check(
    arm: str, engine: Engine, wanted: State, observed: State, source: str = "observed"
) -> None:
    """Raises Unverified with wanted and observed side by side. What is unknown matches nothing."""
    if not (
        differing := [
            key for key, value in wanted.items() if value is None or observed.get(key) != value
        ]
    ):
        return
    rows = [("", "wanted", source, "")] + [
        (key, _shown(value), _shown(observed.get(key)), "<- differs" * (key in differing))
        for key, value in wanted.items()
    ]
    widths = [max(len(row[column]) for row in rows) for column in range(4)]
    table = ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    off = [
        key.removeprefix("tier:")
        for key, on in observed.items()
        if key.startswith("tier:") and on is False
    ]
    tiers = [
        f"These JIT tiers are switched off: {', '.join(off)}. Mitigations show only in their code."
    ] * bool(off)
    heading = (
        f"arm {arm} is not in force in {engine.title} {engine.version}, so it is not measured."
    )
    raise Unverified("\n".join([heading, *table, *tiers, *engine.explain(wanted, observed)]))
