"""Runs on each host, alone and with the standard library only: `agent.py STEP HOST ORDER`.

A host keeps all of a run's state, in HOME/ALIAS/RUN/, so the controller has none to lose.
"""

from __future__ import annotations

import base64
import fcntl
import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from typing import IO, Any, NoReturn
from urllib.parse import quote

#: By the exit code of the study. One that was killed with its shell has none.
_STATES = {
    "0": "finished",
    "3": "gate failed",
    "125": "cannot tell",
    "130": "interrupted",
    "137": "interrupted",
    "": "interrupted",
}


def _fail(cause: str) -> NoReturn:
    """On stdout, which holds nothing of SSH's."""
    print(cause)
    sys.exit(1)


class Agent:
    def __init__(self, host: dict[str, Any], order: dict[str, Any]) -> None:
        self.home = Path(host["home"]).expanduser().absolute() / quote(host["alias"], safe="")
        self.home.mkdir(parents=True, exist_ok=True)
        self.order, self.parcel, self.current = (
            order,
            self.home / "parcel.zip",
            self.home / "current",
        )
        name = order.get("run") or (self.current.read_text() if self.current.exists() else "none")
        self.run = self.home / name
        self.results = self.run / "results"
        path = os.pathsep.join(filter(None, [host["path"], os.environ.get("PATH")]))
        self.environment = {
            **os.environ,
            "PATH": path,
            **{k: str(v) for k, v in host["environment"].items()},
        }
        self.environment["JITCOST_STATUS"] = str(self.run / "status")

    def _read(self, name: str) -> str:
        file = self.run / name
        return file.read_text(errors="replace").strip() if file.exists() else ""

    def _free_lock(self) -> IO[str] | None:
        """The study's process holds it for as long as it lives."""
        lock = (self.run / "lock").open("a")
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            lock.close()
            return None
        return lock

    def _status(self) -> dict[str, str]:
        return dict(json.loads(self._read("status") or '{"event": "", "text": ""}'))

    def _state(self) -> str:
        if not (self.run / "log").exists():
            return "not started"
        if not (lock := self._free_lock()):
            return "waiting" if self._status()["event"] == "Waiting" else "running"
        lock.close()
        return _STATES.get(self._read("exit"), "failed")

    def _jitcost(self, *arguments: str) -> list[str]:
        node = shutil.which("node", path=self.environment["PATH"])
        if not node:
            _fail(
                "Node.js is not on the PATH that SSH gives. Install Node 20, or set jitcost_path for this host."
            )
        return [node, str(self.run / "package/driver/bin/jitcost.mjs"), *arguments]

    def _with(self, *options: str) -> list[str]:
        command = self.order["command"]
        return self._jitcost(command[0], *options, *command[1:])

    def look(self) -> dict[str, str]:
        state = self._state()
        if state in ("failed", "gate failed", "cannot tell"):
            latest = " ".join(self._read("log").splitlines()[-3:])
        else:
            latest = self._status()["text"]
        return {"state": state, "detail": latest, "run": self.run.name, "parcel": str(self.parcel)}

    def set_up(self) -> dict[str, str]:
        """A run that has begun keeps the version that it began with."""
        if self._state() == "not started":
            shutil.rmtree(self.run, ignore_errors=True)
            with zipfile.ZipFile(self.parcel) as parcel:
                parcel.extractall(self.run)
            for name, command in (
                ("doctor", self._jitcost(*self.order["doctor"])),
                ("plan", self._with("--dry-run", "--json", "--wait")),
            ):
                done = subprocess.run(
                    command,
                    cwd=self.run,
                    env=self.environment,
                    input="",
                    capture_output=True,
                    text=True,
                )
                if done.returncode:
                    _fail(done.stderr.strip())
                (self.run / f"{name}.json").write_text(done.stdout)
        self.parcel.unlink()
        return self.look()

    def start(self) -> dict[str, str]:
        self.current.write_text(self.run.name)
        if self._state() not in ("finished", "gate failed") and (lock := self._free_lock()):
            if not (resumes := (self.results / "manifest.json").exists()):
                shutil.rmtree(self.results, ignore_errors=True)
            for name in ("exit", "status"):
                (self.run / name).unlink(missing_ok=True)
            study = self._with("--wait", "--out", "results", *["--resume"] * resumes)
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
        return self.look()

    def pack(self) -> dict[str, str]:
        found = self.look()
        with zipfile.ZipFile(self.parcel, "w", zipfile.ZIP_DEFLATED) as parcel:
            # A study may be running. It writes each launch before its samples, and the checksum after both.
            for name in ("manifest.json", "samples.jsonl", "launches.jsonl", "report.html"):
                if (self.results / name).exists():
                    parcel.write(self.results / name, name)
            if (self.run / "doctor.json").exists():
                parcel.write(self.run / "doctor.json", "doctor.json")
        return found


if __name__ == "__main__":
    step, *given = sys.argv[1:]
    try:
        print(
            json.dumps(
                getattr(Agent(*(json.loads(base64.b64decode(word)) for word in given)), step)()
            )
        )
    except OSError as error:
        _fail(f"error: {error}")
