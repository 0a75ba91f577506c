"""Reads a request's options into the study that they state."""

from collections.abc import Sequence

from jitcost.cli.options import InEngine, Studying, WithParent
from jitcost.core import inputs
from jitcost.core.errors import BadInput
from jitcost.study import files, user_prefs
from jitcost.study.model import Study


def _variables(option: str, assignments: Sequence[str] | None) -> dict[str, str]:
    variables = {}
    for assignment in assignments or []:
        name, equals, value = assignment.partition("=")
        if not equals:
            raise BadInput(f'{option} takes NAME=VALUE, and was given "{assignment}".')
        variables[name] = value
    return variables


def against_of(request: WithParent) -> dict[str, object] | None:
    """Returns the keys of a study's table `against` that the options state."""
    given = {
        "browser": request.against,
        "prefs": user_prefs.collect(None, request.against_pref or []),
        "env": _variables("--against-env", request.against_env),
        "flags": request.against_flag,
    }
    if request.against == "":
        raise BadInput(
            "--against is empty. Give the path of a build, or a version such as firefox@140."
        )
    return {key: value for key, value in given.items() if value} or None


def stated(request: Studying, **more: object) -> Study:
    """Returns a study of only the options that were given, laid over --study if there is one.

    An option states the study's key of the same name. `more` has keys that the command works out.
    """
    options = {name: value for name, value in vars(request).items() if name in Study.model_fields}
    options |= more
    for name in ("arms", "subtests", "cores"):
        text = options.get(name)
        if isinstance(text, str):
            options[name] = inputs.split_list(text, f"--{name}")
    options["select"] = options.pop("arms")
    options["cold"] = options.get("cold") or None  # A switch that is not given states nothing.
    if isinstance(request, InEngine):
        options["flags"] = request.flag
        options["prefs"] = user_prefs.collect(request.user_js, request.pref or []) or None
        options["env"] = _variables("--env", request.env) or None
    given = files.from_options(options)
    if request.study:
        return files.load(request.study).overlaid(given)
    return given


def with_usual_arms(request: Studying, arms: list[str]) -> Study:
    """Returns the stated study, with those arms where no option, file or folder has any."""
    given = stated(request)
    if request.study or request.resume:
        return given
    return Study(select=arms).overlaid(given)
