"""Engines that are surveyed once for all tests, since a browser's survey takes seconds."""

import json

import pytest

from helpers.in_process import command_in
from jitcost.arms.survey import Surveyor
from jitcost.core import defaults


@pytest.fixture(scope="session")
def shared_surveyor():
    with Surveyor(install=True) as surveyor:
        yield surveyor


@pytest.fixture(scope="session")
def firefox(shared_surveyor):
    return shared_surveyor.engine("firefox@157")


@pytest.fixture(scope="session")
def chromium(shared_surveyor):
    return shared_surveyor.engine("chromium")


class InProcess:
    """Has the `json` and `refuses` of `cli`, for commands that run in this process."""

    def __init__(self, run):
        self._run = run

    def json(self, command, *words):
        done = self._run(command, "--json", *words)
        assert not done.code, done.err
        return json.loads(done.out)

    def refuses(self, *words):
        done = self._run(*words)
        assert (done.code, done.out) == (2, ""), done.err
        return done.err


@pytest.fixture
def surveyed(shared_surveyor, cli, monkeypatch, capsys):
    """Runs commands hastily in the folder of `cli`, with the engines that are surveyed already."""
    survey = Surveyor._survey

    def survey_once(surveyor, *build):
        return shared_surveyor._engines.get(build) or survey(surveyor, *build)

    monkeypatch.setattr(Surveyor, "_survey", survey_once)
    monkeypatch.setattr("tempfile.tempdir", str(cli.scratch))
    monkeypatch.setattr(defaults, "SHARED_CORE", "ignore")
    monkeypatch.setattr(defaults, "WARM_UP_SECONDS", (0.04, 0.12))
    monkeypatch.setattr(defaults, "MEASURE_SECONDS", 0.04)
    return InProcess(command_in(cli.folder, monkeypatch, capsys))
