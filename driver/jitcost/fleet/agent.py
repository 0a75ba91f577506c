"""Runs on each host, alone and with the standard library only: `agent.py STEP HOST ORDER`.

A host keeps all of a run's state, in HOME/ALIAS/RUN/, so the controller has none to lose.
"""

from __future__ import annotations

import base64
import fcntl
import json
import math
import os
import random
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from typing import IO, Any, NoReturn
from urllib.parse import quote

#: The state of a study that has ended, by its exit code. One that was killed together with its
#: shell has no code.
_STATES = {
    "0": "finished",
    "3": "gate failed",
    "125": "cannot tell",
    "130": "interrupted",
    "137": "interrupted",
    "": "interrupted",
}
#: A study that did not succeed is described by this many of the last lines of its log.
_LOG_LINES = 3
#: A study may be running while these are packed. It writes each launch before its samples, and
#: the manifest's checksum after both, so they are read in the opposite order.
_RESULT_FILES = ("manifest.json", "samples.jsonl", "launches.jsonl", "report.html", "review.md")
#: A host's share of a pool has at least the rounds that give an interval.
_LEAST_ROUNDS = 3
_WIDEST_PRECISION_PCT = 99


def _fail(cause: str) -> NoReturn:
    """Ends the step, with its cause on stdout, where SSH adds nothing."""
    print(cause)
    sys.exit(1)


def share_of(whole: dict[str, Any], hosts: int, alias: str) -> list[str]:
    """Returns the options that give one of so many hosts its share of a study, and its own seed.

    An interval narrows with the square root of the work.
    """
    chance = random.Random(None if whole["seed"] is None else f"{whole['seed']}/{alias}")
    precision = min(whole["precision"] * math.sqrt(hosts), _WIDEST_PRECISION_PCT)
    options = [f"--seed={chance.randrange(10**9)}", f"--precision={precision:.4f}"]
    if whole["rounds"]:
        options.append(f"--rounds={max(math.ceil(whole['rounds'] / hosts), _LEAST_ROUNDS)}")
    return options


class HostAgent:
    """Carries out the steps of playbook.yml on one host. Each step answers with the run's state."""

    def __init__(self, host: dict[str, Any], order: dict[str, Any]) -> None:
        self.host = host
        self.order = order
        self.home = Path(host["home"]).expanduser().absolute() / quote(host["alias"], safe="")
        self.home.mkdir(parents=True, exist_ok=True)
        self.parcel = self.home / "parcel.zip"
        #: This file names the run that was started last.
        self.current = self.home / "current"
        self.run = self.home / (order.get("run") or self._current_run())
        self.results = self.run / "results"
        self.environment = self._environment(host)

    def _current_run(self) -> str:
        return self.current.read_text() if self.current.exists() else "none"

    def _environment(self, host: dict[str, Any]) -> dict[str, str]:
        variables = dict(os.environ)
        variables["PATH"] = os.pathsep.join(filter(None, [host["path"], os.environ.get("PATH")]))
        for name, value in host["environment"].items():
            variables[name] = str(value)
        variables["JITCOST_STATUS"] = str(self.run / "status")
        return variables

    def _read(self, name: str) -> str:
        file = self.run / name
        return file.read_text(errors="replace").strip() if file.exists() else ""

    def _take_lock(self) -> IO[str] | None:
        """Returns the run's lock, or None if a study holds it, which it does until it ends."""
        lock = (self.run / "lock").open("a")
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            lock.close()
            return None
        return lock

    def _latest_event(self) -> dict[str, str]:
        text = self._read("status")
        return dict(json.loads(text)) if text else {"event": "", "text": ""}

    def _state(self) -> str:
        if not (self.run / "log").exists():
            return "not started"
        lock = self._take_lock()
        if not lock:
            return "waiting" if self._latest_event()["event"] == "Waiting" else "running"
        lock.close()
        return _STATES.get(self._read("exit"), "failed")

    def _jitcost_command(self, *arguments: str) -> list[str]:
        node = shutil.which("node", path=self.environment["PATH"])
        if not node:
            _fail(
                "Node.js is not on this host's PATH in an SSH session. "
                "Install Node 20, or set jitcost_path for this host in the inventory."
            )
        return [node, str(self.run / "package/driver/bin/jitcost.mjs"), *arguments]

    def _study_command(self, *options: str) -> list[str]:
        name, *arguments = self.order["command"]
        share = self._read("share").split()
        return self._jitcost_command(name, *options, *share, *arguments)

    def _keep_output(self, command: list[str], file_name: str) -> None:
        done = subprocess.run(
            command, cwd=self.run, env=self.environment, input="", capture_output=True, text=True
        )
        if done.returncode:
            _fail(done.stderr.strip())
        (self.run / file_name).write_text(done.stdout)

    def look(self) -> dict[str, str]:
        """Reports the run's state, and changes nothing."""
        state = self._state()
        if state in ("failed", "gate failed", "cannot tell"):
            detail = " ".join(self._read("log").splitlines()[-_LOG_LINES:])
        else:
            detail = self._latest_event()["text"]
        return {"state": state, "detail": detail, "run": self.run.name, "parcel": str(self.parcel)}

    def set_up(self) -> dict[str, str]:
        """Unpacks the parcel, and checks that the study can run here.

        A run that has begun keeps the version of jitcost, and the share, that it began with.
        """
        if self._state() == "not started":
            shutil.rmtree(self.run, ignore_errors=True)
            with zipfile.ZipFile(self.parcel) as parcel:
                parcel.extractall(self.run)
            if whole := self.order["pool"]:
                share = share_of(whole, int(self.host["hosts"]), self.host["alias"])
                (self.run / "share").write_text(" ".join(share))
            self._keep_output(self._jitcost_command(*self.order["doctor"]), "doctor.json")
            self._keep_output(self._study_command("--dry-run", "--json", "--wait"), "plan.json")
        self.parcel.unlink()
        return self.look()

    def start(self) -> dict[str, str]:
        """Starts or resumes the study in the background, unless it is running or complete."""
        self.current.write_text(self.run.name)
        if self._state() in ("finished", "gate failed"):
            return self.look()
        lock = self._take_lock()
        if not lock:
            return self.look()
        options = ["--wait", "--out", "results"]
        resumes = (self.results / "manifest.json").exists()
        if resumes:
            options.append("--resume")
        else:
            shutil.rmtree(self.results, ignore_errors=True)
        for name in ("exit", "status"):
            (self.run / name).unlink(missing_ok=True)
        study = self._study_command(*options)
        with lock, (self.run / "log").open("w") as log:
            subprocess.Popen(
                ["sh", "-c", '"$@"; echo $? > exit', "sh", *study],
                cwd=self.run,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                pass_fds=[lock.fileno()],
            )
        return self.look() | {"state": "resumed" if resumes else "started"}

    def pack(self) -> dict[str, str]:
        """Puts the results so far into the parcel, for the controller to fetch."""
        answer = self.look()
        files = [self.results / name for name in _RESULT_FILES]
        files.append(self.run / "doctor.json")
        with zipfile.ZipFile(self.parcel, "w", zipfile.ZIP_DEFLATED) as parcel:
            for file in files:
                if file.exists():
                    parcel.write(file, file.name)
        return answer


_STEPS = {
    "look": HostAgent.look,
    "set_up": HostAgent.set_up,
    "start": HostAgent.start,
    "pack": HostAgent.pack,
}


def main(step: str, encoded_host: str, encoded_order: str) -> None:
    host = json.loads(base64.b64decode(encoded_host))
    order = json.loads(base64.b64decode(encoded_order))
    try:
        answer = _STEPS[step](HostAgent(host, order))
    except OSError as error:
        _fail(f"error: {error}")
    print(json.dumps(answer))


if __name__ == "__main__":
    main(*sys.argv[1:])
