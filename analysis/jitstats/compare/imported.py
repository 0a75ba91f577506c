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
#: The fields of a comparison, by the keys of pyperf's metadata that give them.
_PYPERF_FIELDS = {
    "cpu_model_name": "cpu",
    "cpu_count": "cores",
    "platform": "kernel",
    "python_version": "version",
}


def _unit_name(unit: object) -> str:
    return str(unit).strip().lower()


class _Value(BaseModel):
    value: Seconds
    unit: Annotated[Literal["second"], BeforeValidator(_unit_name)] = "second"


class _Measurement(BaseModel):
    time_wall_clock: _Value
    exit_code: int | None


class _TimedCommand(BaseModel):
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
            self.times = [run.time_wall_clock.value for run in self.measurements]
            self.exit_codes = [run.exit_code for run in self.measurements]
        if not self.times:
            raise ValueError('a result has neither "times" nor "measurements"')
        return self

    @property
    def name(self) -> str:
        name = self.command
        for key, given in sorted(self.parameters.items()):
            value = given.get("value") if isinstance(given, dict) else given
            name += f" ({key}={value})"
        return name


class _Hyperfine(BaseModel):
    results: list[_TimedCommand] = Field(min_length=1)


class _Run(BaseModel):
    values: list[Seconds] = []


class _Benchmark(BaseModel):
    metadata: Facts = {}
    runs: list[_Run]


class _Pyperf(BaseModel):
    version: str | int = "unknown"
    metadata: Facts = {}
    benchmarks: list[_Benchmark] = Field(min_length=1)


def _distinct(all_series: list[Series]) -> list[Series]:
    """Gives a number to each name that comes again, since results pair by name."""
    seen: Counter[str] = Counter()
    distinct = []
    for series in all_series:
        seen[series.name] += 1
        if seen[series.name] > 1:
            distinct.append(replace(series, name=f"{series.name} #{seen[series.name]}"))
        else:
            distinct.append(series)
    return distinct


def _of_command(file: Path, command: _TimedCommand) -> Series:
    """Returns the times of the runs that did not fail."""
    codes = command.exit_codes
    if codes is None:
        return Series(command.name, command.times, "s")
    if len(codes) != len(command.times):
        raise ResultsError(
            f"{file} has {len(command.times)} times and {len(codes)} exit codes. Export it again."
        )
    times = [time for time, code in zip(command.times, codes, strict=True) if code == 0]
    return Series(command.name, times, "s", failures=len(codes) - len(times))


def _hyperfine(file: Path, data: _Hyperfine) -> Entry:
    series = _distinct([_of_command(file, command) for command in data.results])
    warnings = []
    if any(command.exit_codes is None for command in data.results):
        warnings.append(comparisons.NO_EXIT_CODES(file=str(file)))
    return Entry(str(file), "hyperfine", {}, series, comparable=("hyperfine",), warnings=warnings)


def _of_benchmark(file: Path, metadata: Facts, runs: list[_Run]) -> Series:
    """Returns the mean of each process, since the values within one are not independent."""
    unit = _unit_name(metadata.get("unit") or "second")
    if unit not in ("second", "byte", "integer"):
        raise ResultsError(
            f'{file} has the unit "{unit}". pyperf writes second, byte or integer: export it again.'
        )
    values = [statistics.fmean(run.values) for run in runs if run.values]
    name = str(metadata.get("name", "benchmark"))
    return Series(name, values, "s" if unit == "second" else unit)


def _pyperf(file: Path, data: _Pyperf) -> Entry:
    all_series = []
    for benchmark in data.benchmarks:
        all_series.append(_of_benchmark(file, data.metadata | benchmark.metadata, benchmark.runs))
    if not any(series.values for series in all_series):
        raise ResultsError(
            f'{file} (pyperf format {data.version}) has no run with "values". '
            'Older formats call them "samples": '
            "convert it with python -m pyperf convert OLD -o NEW."
        )
    metadata = data.metadata | data.benchmarks[-1].metadata
    fields = {name: metadata[key] for key, name in _PYPERF_FIELDS.items() if key in metadata}
    comparable = "pyperf", str(metadata.get("hostname")), str(fields.get("cpu"))
    return Entry(str(file), "pyperf", fields, _distinct(all_series), comparable)


def _content(file: Path) -> bytes:
    is_compressed = file.suffix.lower() == ".gz"
    with gzip.open(file) if is_compressed else file.open("rb") as stream:
        content = stream.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise ResultsError(
            f"{file} is larger than the limit of {MAX_BYTES >> 20} MiB. Is it the right file?"
        )
    return content


def read(file: Path) -> Entry:
    """Reads a file of either program, gzipped or not. It raises ResultsError for any other."""
    try:
        data = json.loads(_content(file))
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
        f"{file} cannot be read ({problem}). "
        "Give a results folder, or JSON from hyperfine or pyperf."
    )
