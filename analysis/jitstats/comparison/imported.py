"""Reads the JSON of hyperfine and pyperf."""

import gzip
import json
import statistics
import zlib
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field, ValidationError

from jitstats.comparison.entry import Entry, Series
from jitstats.format import Facts, ResultsError
from jitstats.reading import first_problem

MAX_BYTES = 64 << 20
Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class _Command(BaseModel):
    command: str = "command"
    times: list[Seconds]
    #: Older files lack them. None is a run that was killed.
    exit_codes: list[int | None] | None = None


class _Hyperfine(BaseModel):
    results: list[_Command] = Field(min_length=1)


class _Run(BaseModel):
    values: list[Seconds] = []


class _Benchmark(BaseModel):
    metadata: Facts = {}
    runs: list[_Run]


class _Pyperf(BaseModel):
    metadata: Facts = {}
    benchmarks: list[_Benchmark] = Field(min_length=1)


def _hyperfine(file: Path, data: _Hyperfine) -> Entry:
    series = []
    for each in data.results:
        codes = [0] * len(each.times) if each.exit_codes is None else each.exit_codes
        if len(codes) != len(each.times):
            raise ResultsError(f"{file} has {len(each.times)} times and {len(codes)} exit codes. Export it again.")
        times = [time for time, code in zip(each.times, codes, strict=True) if code == 0]
        series.append(Series(each.command, times, "s", failures=len(codes) - len(times)))
    unknown = any(each.exit_codes is None for each in data.results)
    warnings = [f"{file} has no exit codes, so a failed run in it cannot be told from a fast one."] * unknown
    return Entry(str(file), "hyperfine", {}, series, ("hyperfine",), warnings=warnings)


def _pyperf(file: Path, data: _Pyperf) -> Entry:
    """The values of one process are not independent, so each process gives one: their mean."""
    series = []
    for benchmark in data.benchmarks:
        about = data.metadata | benchmark.metadata
        unit = str(about.get("unit") or "second").strip().lower()
        values = [statistics.fmean(run.values) for run in benchmark.runs if run.values]
        series.append(Series(str(about.get("name", "benchmark")), values, "s" if unit == "second" else unit))
    keys = {"cpu": "cpu_model_name", "cores": "cpu_count", "kernel": "platform", "version": "python_version"}
    fields = {name: about[key] for name, key in keys.items() if key in about}
    return Entry(str(file), "pyperf", fields, series, ("pyperf", str(about.get("hostname")), str(fields.get("cpu"))))


def read(file: Path) -> Entry:
    try:
        with (gzip.open if file.suffix.lower() == ".gz" else open)(file, "rb") as stream:
            text = stream.read(MAX_BYTES + 1)
        if len(text) > MAX_BYTES:
            raise ResultsError(f"{file} is larger than the limit of {MAX_BYTES >> 20} MiB. Is it the right file?")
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
    raise ResultsError(f"{file} cannot be read ({problem}). Give a results folder, or JSON from hyperfine or pyperf.")
