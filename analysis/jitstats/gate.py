"""--fail-above: a limit trips only when the whole interval lies above it."""

from collections.abc import Iterator, Mapping

from jitstats.format import ResultsError
from jitstats.guests import require_times
from jitstats.results import Results
from jitstats.summary import is_rough

_TRIPPED = "Gate tripped: "


def _judge(results: Results, limits: Mapping[str, float]) -> Iterator[tuple[str, str]]:
    """Yields each limit's outcome and a sentence. It raises ResultsError where there is no interval to judge.

    An interval that holds the limit trips nothing. It is too wide only if it is wider than the study asked for.
    """
    for arm, limit in limits.items():
        require_times(results.manifest, "a gate")
        loss = results.score_loss(arm)
        if not loss or loss.low is None or loss.high is None:
            raise ResultsError(
                f"{arm} has no interval in {results.folder}, so it cannot be gated. It needs two rounds."
            )
        roughly = "roughly " if is_rough(results) else ""
        loses = f"{arm} loses {roughly}{loss.low:.2f}% to {loss.high:.2f}% in {results.folder}"
        if loss.low > limit:
            yield "fail", f"{_TRIPPED}{loses}: all above {limit:g}%."
        elif loss.high <= limit:
            yield "pass", f"Gate held: {loses}: all within {limit:g}%."
        elif roughly or loss.half_width > results.manifest.precision_pct:
            yield "too wide", f"TOO WIDE TO TELL: {loses}, on both sides of {limit:g}%. Measure for longer."
        else:
            yield "too close", f"Too close to tell: {loses}, on both sides of {limit:g}%. A finer --precision can."


def tripped(results: Results, limits: Mapping[str, float]) -> list[str]:
    """Returns a sentence for each limit that trips. It raises ResultsError where there is no interval."""
    return [words.removeprefix(_TRIPPED) for outcome, words in _judge(results, limits) if outcome == "fail"]
