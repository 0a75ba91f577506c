"""Public repositories at pinned commits, checked out into the cache."""

import os
import subprocess
from pathlib import Path
from typing import NamedTuple

from jitcost.core.errors import BadInput, JitcostError, quoted
from jitcost.setup import cache, system

#: These keep git on the cache's copy, as committed, whatever repository and settings the user has.
_GIT = [
    "git",
    "--git-dir=.git",
    "--work-tree=.",
    "-c",
    "core.autocrlf=false",
    "-c",
    "core.hooksPath=/dev/null",
]
#: The pinned commits are named by SHA-1, and a repository with another hash cannot fetch them.
_VARIABLES = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_INDEX_FILE": ".git/index",
    "GIT_DEFAULT_HASH": "sha1",
}


class Repository(NamedTuple):
    """Names one commit of a public repository."""

    name: str
    url: str
    branch: str
    commit: str

    @property
    def mirror_variable(self) -> str:
        return f"JITCOST_{self.name.upper()}_MIRROR"

    def _fetch(self, build: cache.Build) -> None:
        source = os.environ.get(self.mirror_variable) or self.url
        if os.path.exists(source):
            source = os.path.abspath(source)
        build.run([*_GIT, "init", "--quiet"], _VARIABLES)
        fetched = build.attempt(
            [*_GIT, "fetch", "--quiet", "--depth=1", "--", source, self.commit], _VARIABLES
        )
        if fetched.returncode:
            raise JitcostError(
                f"commit {self.commit[:12]} of {self.name} cannot be fetched:"
                f"{quoted(fetched.stdout.strip(), 4)}\n"
                f"Set {self.mirror_variable} to the URL or the path of a clone "
                f"that has the branch {self.branch}."
            )
        build.run([*_GIT, "checkout", "--quiet", self.commit], _VARIABLES)

    def checkout(self) -> Path:
        """Returns the folder with the pinned commit's files, once git has found them unchanged."""
        system.require_programs(["git"], f"fetching {self.name}", install=False)
        folder = cache.ensure(f"{self.name.lower()}-{self.commit[:12]}", self.name, self._fetch)
        diff = [*_GIT, "diff", "--quiet", self.commit, "--"]
        done = subprocess.run(diff, cwd=folder, env=os.environ | _VARIABLES, capture_output=True)
        if done.returncode:
            raise BadInput(
                f"the files in {folder} differ from the pinned version of {self.name}. "
                "Delete that folder, and jitcost will fetch it again."
            )
        return folder


SPEEDOMETER = Repository(
    "Speedometer",
    "https://github.com/WebKit/Speedometer",
    "release/3.1",
    "1386415be8fef2f6b6bbdbe1828872471c5d802a",
)
JETSTREAM = Repository(
    "JetStream",
    "https://github.com/WebKit/JetStream",
    "JetStream3.0",
    "06785cf861ac44855f168cbbe829278c2802e6de",
)
CHAMPSIM = Repository(
    "ChampSim",
    "https://github.com/ChampSim/ChampSim",
    "master",
    "2ff2501158579a5df662cdf30bc3b34296233c63",
)
