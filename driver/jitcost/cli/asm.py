"""`jitcost asm`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from jitasm.classify import CLASSES
from jitasm.sites import WINDOW
from jitcost import defaults, inputs
from jitcost.capture import document
from jitcost.cli import common as option
from jitcost.errors import BadInput
from jitcost.study import files, user_prefs
from jitcost.study.model import Study

_FILES = Argument(metavar="[FILE]...", help="Jitdump files, also .xz or .gz. With none, it captures live.")
_DYNAMIC = Option("--dynamic", help="Also sample how often each sequence executes.")
_WINDOW = Option(metavar="N", min=1, max=1024, help='How far "cmov, then a dependent load" reaches.')
_SAMPLES = Option(metavar="N", min=2, max=10_000, help="With --dynamic: the windows to step in each subtest.")
_SHOW = Option(metavar="CLASS", help=f"List the hottest sites of a class: {', '.join(CLASSES)}.")


def _from_files(paths: list[Path], window: int, out: Path | None) -> dict[str, Any]:
    if not out:
        return document.of_files(paths, window, None)
    from jitstats.store import Store, require_unoccupied

    require_unoccupied(out)
    with document.drafted(out) as draft, document.sites_table(draft) as table:
        found = document.of_files(paths, window, table)
        document.save(found, draft)
    Store.begin(out, document.manifest_of_files(paths))
    return found | {"out": str(out)}


def _live(study: Study, how: option.Invocation, window: int, windows: int) -> dict[str, Any]:
    option.require_linux("a live capture")
    import jitstats
    from jitcost import lock
    from jitcost.capture import session
    from jitcost.cli import progress, showing, studying
    from jitcost.study.plan import prepare
    from jitcost.survey import Surveyor

    if how.out:
        session.require_room(how.out)
    with lock.machine(how.wait), Surveyor(install=how.install, timeout=study.timeout_seconds) as surveyor:
        plan = prepare(study, surveyor)
        manifest = plan.manifest(studying.repeat_command(plan.study.seed))
        folder = how.out or option.new_folder("asm")
        with progress.Progress(capturing=True) as observer:
            observer.say(*progress.engines(plan), *progress.arms(plan), "")
            found = session.run(plan, manifest, folder, observer, window, windows)
    showing.write_report(jitstats.load(folder))
    return found | {"out": str(folder)}


def asm(
    paths: Annotated[list[Path] | None, _FILES] = None,
    browser: option.Browser = None,
    binary: option.Binary = None,
    study: option.StudyName = None,
    arms: option.Arms = None,
    subtests: option.Subtests = None,
    workload: option.WorkloadName = None,
    pref: option.Prefs = None,
    user_js: option.UserJs = None,
    flag: option.Flags = None,
    seed: option.Seed = None,
    timeout: option.Timeout = None,
    dynamic: Annotated[bool, _DYNAMIC] = False,
    samples: Annotated[int, _SAMPLES] = defaults.DYNAMIC_WINDOWS,
    window: Annotated[int, _WINDOW] = WINDOW,
    show: Annotated[str | None, _SHOW] = None,
    out: option.Out = None,
    wait: option.Wait = False,
    json: option.Json = False,
    no_install: option.NoInstall = False,
) -> None:
    """Count and classify the mitigation sequences in JIT code, live or in jitdump files."""
    shown = inputs.pick("class", show, CLASSES) if show is not None else None
    given = option.stated(
        browser=browser, binary=binary, arms=arms, subtests=subtests, workload=workload, flags=flag, seed=seed,
        timeout=timeout, prefs=user_prefs.collect(user_js, pref or []) or None,
    )  # fmt: skip
    if paths:
        if given.model_fields_set or study or dynamic:
            raise BadInput("files are read as they are: the options for a live capture cannot go with them.")
        found = _from_files(paths, window, out)
    else:
        chosen = files.load(study).overlaid(given) if study else Study(select=["none", "all-jit"]).overlaid(given)
        how = option.Invocation("asm", out, wait=wait, install=not no_install)
        found = _live(chosen, how, window, samples if dynamic else 0)
    if json:
        option.print_json(document.as_printed(found))
        return
    from jitstats import capture_tables, terminal

    listings = capture_tables.listings(found, shown) if shown else []
    saved = [f"Results: {found['out']}"] if "out" in found else []
    terminal.show([] if shown else capture_tables.tables(found), [*listings, *capture_tables.remarks(found), *saved])
