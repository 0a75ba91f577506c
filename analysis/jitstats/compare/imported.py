"""Reads the JSON of hyperfine and pyperf."""

import gzip
import json
import statistics
import zlib
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, Field, ValidationError, model_validator

from jitstats.compare.entry import Entry, Series
from jitstats.stats.values import MOST_VALUE
from jitstats.store.format import Facts, ResultsError
from jitstats.store.reading import first_problem
from jitstats.warnings import comparisons

MAX_BYTES = 64 << 20
Seconds = Annotated[float, Field(ge=0, lt=MOST_VALUE, allow_inf_nan=False)]


class _Value(BaseModel):
    value: Seconds
    unit: Annotated[Literal["second"], BeforeValidator(lambda unit: str(unit).strip().lower())] = (
        "second"
    )


class _Measurement(BaseModel):
    time_wall_clock: _Value
    exit_code: int | None


class _Command(BaseModel):
    command: str = "command"
    parameters: Facts = {}
    times: list[Seconds] = []
    #: Older files lack them. None is a run that was killed.
    exit_codes: list[int | None] | None = None
    #: hyperfine 2 has these in place of the two above.
    measurements: list[_Measurement] = []

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if self.measurements:
            self.times = [each.time_wall_clock.value for each in self.measurements]
            self.exit_codes = [each.exit_code for each in self.measurements]
        if not self.times:
            raise ValueError('a result has neither "times" nor "measurements"')
        return self

    @property
    def name(self) -> str:
        values = {
            key: value.get("value") if isinstance(value, dict) else value
            for key, value in self.parameters.items()
        }
        return self.command + "".join(f" ({key}={value})" for key, value in sorted(values.items()))


class _Hyperfine(BaseModel):
    results: list[_Command] = Field(min_length=1)


class _Run(BaseModel):
    values: list[Seconds] = []


class _Benchmark(BaseModel):
    metadata: Facts = {}
    runs: list[_Run]


class _Pyperf(BaseModel):
    version: str | int = "unknown"
    metadata: Facts = {}
    benchmarks: list[_Benchmark] = Field(min_length=1)


def _distinct(series: list[Series]) -> list[Series]:
    """Results pair by name, so a name that comes again gets a number."""
    seen: Counter[str] = Counter()
    named = []
    for each in series:
        seen[each.name] += 1
        named.append(
            replace(each, name=f"{each.name} #{seen[each.name]}") if seen[each.name] > 1 else each
        )
    return named


def _hyperfine(file: Path, data: _Hyperfine) -> Entry:
    series = []
    for each in data.results:
        codes = [0] * len(each.times) if each.exit_codes is None else each.exit_codes
        if len(codes) != len(each.times):
            raise ResultsError(
                f"{file} has {len(each.times)} times and {len(codes)} exit codes. Export it again."
            )
        times = [time for time, code in zip(each.times, codes, strict=True) if code == 0]
        series.append(Series(each.name, times, "s", failures=len(codes) - len(times)))
    unknown = any(each.exit_codes is None for each in data.results)
    warnings = [comparisons.NO_EXIT_CODES(file=str(file))] if unknown else []
    return Entry(str(file), "hyperfine", {}, _distinct(series), ("hyperfine",), warnings=warnings)


def _pyperf(file: Path, data: _Pyperf) -> Entry:
    """The values of one process are not independent, so each process gives one: their mean."""
    series = []
    for benchmark in data.benchmarks:
        about = data.metadata | benchmark.metadata
        unit = str(about.get("unit") or "second").strip().lower()
        if unit not in ("second", "byte", "integer"):
            raise ResultsError(
                f'{file} has the unit "{unit}". pyperf writes second, byte or integer: export it again.'
            )
        values = [statistics.fmean(run.values) for run in benchmark.runs if run.values]
        series.append(
            Series(str(about.get("name", "benchmark")), values, "s" if unit == "second" else unit)
        )
    if not any(each.values for each in series):
        raise ResultsError(
            f'{file} (pyperf format {data.version}) has no run with "values". Older formats call them "samples": '
            "convert it with python -m pyperf convert OLD -o NEW."
        )
    keys = {
        "cpu": "cpu_model_name",
        "cores": "cpu_count",
        "kernel": "platform",
        "version": "python_version",
    }
    fields = {name: about[key] for name, key in keys.items() if key in about}
    return Entry(
        str(file),
        "pyperf",
        fields,
        _distinct(series),
        ("pyperf", str(about.get("hostname")), str(fields.get("cpu"))),
    )


def read(file: Path) -> Entry:
    try:
        with (gzip.open if file.suffix.lower() == ".gz" else open)(file, "rb") as stream:
            text = stream.read(MAX_BYTES + 1)
        if len(text) > MAX_BYTES:
            raise ResultsError(
                f"{file} is larger than the limit of {MAX_BYTES >> 20} MiB. Is it the right file?"
            )
        data = json.loads(text)
        if isinstance(data, dict) and "benchmarks" in data:
            return _pyperf(file, _Pyperf.model_validate(data))
        if isinstance(data, dict) and "results" in data:
            return _hyperfine(file, _Hyperfine.model_validate(data))
        problem = 'it has neither "results" nor "benchmarks"'
    except ValidationError as error:
        problem = first_problem(error)
    except (ValueError, OSError, EOFError, RecursionError, zlib.error) as error:
        problem = str(error)
    raise ResultsError(
        f"{file} cannot be read ({problem}). Give a results folder, or JSON from hyperfine or pyperf."
    )
