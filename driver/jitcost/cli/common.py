"""What the commands share: the study that a request states, and the way that they print."""

import json
import sys
from collections.abc import Sequence
from datetime import datetime
from itertools import count
from pathlib import Path

from jitcost.cli.requests import InEngine, Studying, WithParent
from jitcost.core import defaults, inputs
from jitcost.core.errors import BadInput
from jitcost.study import files, user_prefs
from jitcost.study.model import Study
from jitstats.render import terminal


def variables(option: str, given: Sequence[str] | None) -> dict[str, str]:
    if bare := [each for each in given or [] if "=" not in each]:
        raise BadInput(f'{option} takes NAME=VALUE, and was given "{bare[0]}".')
    return dict(each.split("=", 1) for each in given or [])


def against_of(request: WithParent) -> dict[str, object] | None:
    """Returns the keys of a study's table `against` that the options state."""
    given = {
        "browser": request.against,
        "prefs": user_prefs.collect(None, request.against_pref or []),
        "env": variables("--against-env", request.against_env),
        "flags": request.against_flag,
    }
    if request.against == "":
        raise BadInput(
            "--against is empty. Give the path of a build, or a version such as firefox@140."
        )
    return {key: value for key, value in given.items() if value} or None


def stated(request: Studying, **more: object) -> Study:
    """A study that states only the options that were given, laid over the named study if there is one."""
    options = {
        name: value for name, value in vars(request).items() if name in Study.model_fields
    } | more
    for name in ("arms", "subtests", "cores"):
        if isinstance(text := options.get(name), str):
            options[name] = inputs.split_list(text, f"--{name}")
    options["select"] = options.pop("arms")
    options["cold"] = options.get("cold") or None  # A switch that is not given states nothing.
    if isinstance(request, InEngine):
        options |= {
            "flags": request.flag,
            "prefs": user_prefs.collect(request.user_js, request.pref or []) or None,
        }
        options["env"] = variables("--env", request.env) or None
    given = files.from_options(options)
    return files.load(request.study).overlaid(given) if request.study else given


def repeat_command(seed: int | None, users_words: Sequence[str] = ()) -> list[str]:
    """This command, with its seed and without what belongs to this one run."""
    own = [word for word in sys.argv[1 : len(sys.argv) - len(users_words)] if word != "--"]
    kept = [
        word
        for word, before in zip(own, ["", *own], strict=False)
        if word.partition("=")[0] not in ("--out", "--seed", "--json", "--wait")
        and before not in ("--out", "--seed")
    ]
    return [
        *kept,
        *([] if seed is None else ["--seed", str(seed)]),
        *["--"] * bool(users_words),
        *users_words,
    ]


def new_folder(label: str) -> Path:
    stem = f"{datetime.now():%Y%m%d-%H%M%S}-{label}"
    candidates = (
        Path(defaults.RESULTS, f"{stem}-{number}" if number > 1 else stem) for number in count(1)
    )
    return next(folder for folder in candidates if not folder.exists())


def print_json(document: object) -> None:
    terminal.console().out(json.dumps(document, indent=1, allow_nan=False), highlight=False)


def named_files(written: Sequence[Path]) -> list[str]:
    contents = {
        "report.html": "The report, with all details",
        "review.md": "To paste into a review",
    }
    return [f"{contents.get(file.name, 'Written')}: {file}" for file in written]
