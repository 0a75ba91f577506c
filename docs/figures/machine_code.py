"""The figures of what the JIT's code holds and executes, and of what removing its guards wins."""

from statistics import fmean

from figures.studies import stored
from figures.writing import engine, markdown, paragraphs, plot, session, source, table, text
from jitstats.kinds.capture import figures as capture_figures
from jitstats.kinds.capture import pairs, pairs_figure
from jitstats.kinds.capture import tables as capture_tables
from jitstats.kinds.common.titles import engine_title
from jitstats.kinds.explanation import tables as explained
from jitstats.kinds.guards import tables
from jitstats.kinds.simulation.report import simulation_of
from jitstats.render.drawing import Drawing, styled
from jitstats.render.numbers import UNAVAILABLE, plus_minus, tenths
from jitstats.stats.estimator import Bounds

#: The simulated core was fixed with only these in view. The others judge it.
_TUNED_ON = ["Richards", "DeltaBlue", "Crypto", "RayTrace", "EarleyBoyer"]


def _octane() -> capture_tables.Document:
    return stored("simulated").capture("all-jit")


@text
def executed() -> str:
    capture, rows = _octane(), []
    for name, part in {**capture["by_subtest"], "all, by instructions": capture}.items():
        exact, rates = part["exact"], part["exact"]["per_1000"]
        shown = [
            rates["cmov_load"],
            rates["cmov_load_adjacent"],
            *map(rates["classes"].get, ("index", "object")),
        ]
        counts = [
            *map(part["workload"]["classes"].get, ("index", "object")),
            exact["instructions"] // 10**6,
        ]
        in_cxx = f"{exact['native_instructions'] / exact['instructions']:.0%}"
        hot = str(coverage["sites_for_pct"]["90"]) if (coverage := part.get("coverage")) else ""
        rows.append(
            [
                name,
                *(f"{each:,}" for each in counts),
                in_cxx,
                *(f"{each:.1f}" for each in shown),
                hot,
            ]
        )
    header = [
        "Subtest",
        "Index sites",
        "Object sites",
        "Millions executed",
        "In C++",
        "cmov, then a load",
    ]
    header += ["A load at once", "Index rate", "Object rate", "Sites for 90%"]
    return paragraphs(table(header, rows), source(stored("simulated")))


@plot
def cmov_then_load() -> Drawing | None:
    results = stored("simulated").results
    assert results.captures
    return pairs_figure.draw(pairs.of_capture(results.captures, results.manifest.workload.name))


@plot
def cost_against_sequences() -> Drawing | None:
    with styled():
        return capture_figures.cost(stored("firefox").summary, _octane())


@text
def growth() -> str:
    return markdown(capture_tables.growth_table([_octane()]))


@text
def distances() -> str:
    return markdown(capture_tables.distance_table(_octane()))


@text
def detectors() -> str:
    return markdown(capture_tables.detector_table(_octane()))


@text
def idioms() -> str:
    return markdown(capture_tables.idiom_table(_octane()))


@text
def time_won() -> str:
    study = stored("time-won")
    by_class, fences, by_subtest = explained.total_tables(study.explanation)
    return paragraphs(*map(markdown, (by_class, fences, by_subtest)), source(study))


def _against_native() -> dict[str, tuple[float | None, Bounds, float, Bounds]]:
    """Returns by subtest the simulated loss and the native one, and the same for the time won by `adjacent`."""
    found: dict[str, tuple[float | None, Bounds, float, Bounds]] = {}
    simulation = simulation_of(stored("simulated").results)
    assert simulation
    explanations = {each["name"]: each for each in stored("time-won").explanation["subtests"]}
    for subtest in simulation["subtests"]:
        name, loss, won = (
            subtest["name"],
            subtest["simulated_loss_pct"],
            subtest["what_if"][0]["simulated_won_pct"],
        )
        [native_won] = [
            each["time_won_pct"]
            for each in explanations[name]["what_if"]
            if each["name"] == "adjacent"
        ]
        assert won is not None and native_won, name
        found[name] = loss, stored("firefox").arms["all-jit"]["subtests"][name], won, native_won
    return found


def _errors(names: list[str]) -> tuple[float, float, float]:
    """Returns the mean error in the loss and in time won, and the largest of either, in points."""
    own = [figures for name, figures in _against_native().items() if name in names]
    losses = [abs(loss - native["estimate"]) for loss, native, _, _ in own if loss is not None]
    gains = [abs(won - native["estimate"]) for _, _, won, native in own]
    return fmean(losses), fmean(gains), max(losses + gains)


def _judging() -> list[str]:
    return [name for name in _against_native() if name not in _TUNED_ON]


@text
def simulated_against_native() -> str:
    rows = []
    for name, (loss, native_loss, won, native_won) in _against_native().items():
        label = f"{name} (tuned on)" if name in _TUNED_ON else name
        shown = UNAVAILABLE if loss is None else tenths(loss)
        rows.append([label, shown, plus_minus(native_loss), tenths(won), plus_minus(native_won)])
    for label, names in (
        ("mean error on those five", _TUNED_ON),
        ("mean error on the other ten", _judging()),
    ):
        in_loss, in_won, _ = _errors(names)
        rows.append([label, tenths(in_loss), "", tenths(in_won), ""])
    simulation = simulation_of(stored("simulated").results)
    assert simulation
    warned = "\n".join(f"- {each.removeprefix('Warning: ')}" for each in simulation["warnings"])
    header = [
        "Subtest",
        "Simulated loss, %",
        "Native loss, %",
        "Simulated time won",
        "Native time won",
    ]
    return paragraphs(
        table(header, rows), *(["The simulation warned that:", warned] if warned else [])
    )


@text
def simulator_error() -> str:
    """This is the table in prefs/champsim.toml that every simulated figure is shown with."""
    in_loss, in_won, _ = map(tenths, _errors(_judging()))
    worst = tenths(_errors(list(_against_native()))[2])
    cpu = f"{engine(stored('firefox'))} on {stored('firefox').summary['machine']['cpu']}"
    return f'[error]\ncpu = "{cpu}"\nloss_points = {in_loss}\nwon_points = {in_won}\nworst_points = {worst}'


@text
def guards_by_version() -> str:
    builds = [stored(name).printed for name in ("guards-93", "guards-140", "guards")]
    rows = []
    for tier, classes in builds[-1]["tiers"].items():
        for kind in classes:
            counts = (
                each["tiers"].get(tier, {}).get(kind, {"guarded": 0, "checks": None})
                for each in builds
            )
            shown = [
                f"{n['guarded']} of {n['checks']}" if n["checks"] else str(n["guarded"])
                for n in counts
            ]
            rows.append([tier, kind, *shown])
    header = ["Tier", "Class", *(engine_title(each["engine"]) for each in builds)]
    return paragraphs(table(header, rows, range(2, 5)), f"In the last: {tables.answer(builds[-1])}")


@text
def richards() -> str:
    return session(stored("richards"))


@text
def counts() -> str:
    return session(stored("counts"))


@text
def simulated_richards() -> str:
    return session(stored("simulated-richards"))
