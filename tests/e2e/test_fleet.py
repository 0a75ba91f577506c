"""`fleet`, through real Ansible and sshd on loopback."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import zipfile
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

import jitstats
from helpers.cli import living, wait_for
from helpers.trials import WORK
from jitcost.core.errors import BadInput
from jitcost.core.paths import NODE
from jitcost.fleet import parcel
from jitcost.setup import cache, unpacked
from jitcost.workloads import trial
from specctl import procs
from specctl.tree import Tree

#: sshd is told that this plain user runs it, so it needs neither the user sshd nor /run/sshd.
USER, USER_ID = "tester", 4242
#: It reaches the hosts through Ansible's templates and a shell, and has to arrive as it is.
WORD = "{{ 1 + 1 }} $HOME 'x'"
SOUND = ("--limit", "alpha,beta")


def listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True


def sshd(openssh, home, port):
    """Starts the cache's sshd, which knows one user. Its keys lie beside that user's home."""
    home.mkdir()
    folder = home.parent
    (home / "passwd").write_text(f"{USER}:x:{USER_ID}:{USER_ID}::{home}:/bin/sh\n")
    (home / "group").write_text(f"{USER}:x:{USER_ID}:\n")
    settings = [
        f"HostKey {folder}/host_key",
        f"AuthorizedKeysFile {folder}/user_key.pub",
        "StrictModes no",
    ]
    settings += [f"ListenAddress 127.0.0.1:{port}", "PidFile none", "Subsystem sftp internal-sftp"]
    for part in ("session", "auth"):  # OpenSSH 9.8 and 10 moved these into programs of their own.
        settings += [
            f"Sshd{part}Path {file}" for file in openssh.glob(f"root/usr/lib/openssh/sshd-{part}")
        ]
    (home / "sshd.conf").write_text("\n".join(settings))
    wrappers = [
        next(openssh.glob(f"root/usr/lib/*/lib{name}_wrapper.so")) for name in ("uid", "nss")
    ]
    variables = {
        "LD_LIBRARY_PATH": str(openssh / "lib"),
        "LD_PRELOAD": os.pathsep.join(map(str, wrappers)),
        "NSS_WRAPPER_PASSWD": str(home / "passwd"),
        "NSS_WRAPPER_GROUP": str(home / "group"),
        "UID_WRAPPER": "1",
        **{
            f"UID_WRAPPER_INITIAL_{kind}ID": str(USER_ID)
            for kind in ("RU", "EU", "SU", "RG", "EG", "SG")
        },
    }
    assignments = [f"{name}={value}" for name, value in variables.items()]
    return Tree(
        ["env", *assignments, openssh / "root/usr/sbin/sshd", "-D", "-e", "-f", home / "sshd.conf"]
    )


@pytest.fixture
def fleet(cli):
    """Two sound hosts with a home each, one that is dead, and one whose key nobody has accepted."""
    folder = cli.folder
    openssh = unpacked.ensure("openssh")
    cli.env["PATH"] = os.pathsep.join([str(openssh / "bin"), cli.env["PATH"]])
    for name in ("user_key", "host_key"):
        subprocess.run(
            [openssh / "bin/ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / name],
            check=True,
        )
    with ExitStack() as servers:
        held = {
            name: servers.enter_context(socket.socket())
            for name in ("alpha", "beta", "dead", "stranger")
        }
        ports = {}
        for name, holder in held.items():
            holder.bind(("127.0.0.1", 0))
            ports[name] = holder.getsockname()[1]
            if name != "dead":
                holder.close()
                servers.enter_context(sshd(openssh, folder / name, ports[name]))
                wait_for(lambda name=name: listening(ports[name]), 20)
        key = (folder / "host_key.pub").read_text()
        cli.write(
            "known", "".join(f"[127.0.0.1]:{ports[name]} {key}" for name in ("alpha", "beta"))
        )
        cli.write(
            "ssh_config",
            f"IdentityFile {folder}/user_key\nIdentitiesOnly yes\n"
            f"UserKnownHostsFile {folder}/known\nBatchMode yes",
        )
        shared = {
            "JITCOST_CACHE": str(cache.root()),
            "JITCOST_PYTHON": os.path.realpath(sys.executable),
        }
        shared |= {
            name: value for name, value in cli.env.items() if name in ("JITCOST_LOCK", "TMPDIR")
        }
        lines = [
            "[machines]",
            *(
                f"{name}\tansible_host=127.0.0.1 ansible_port={port}"
                for name, port in ports.items()
            ),
            "[machines:vars]",
            f"ansible_user={USER}",
            f"ansible_ssh_common_args=-F {folder}/ssh_config",
            f"ansible_python_interpreter={shared['JITCOST_PYTHON']}",
            f"ansible_remote_tmp={folder}/remote",
            f"jitcost_path={Path(shutil.which(NODE)).parent}",
            f"jitcost_environment={shared}",
        ]
        (folder / "hosts.ini").write_text("\n".join(lines), encoding="utf-8-sig", newline="\r\n")
        cli.env["ANSIBLE_HOME"] = str(cli.scratch / "ansible")

        def run(action, *arguments, code=1):
            done = cli.run(
                "fleet", action, "--json", "--inventory", "hosts.ini", *arguments, code=code
            )
            return json.loads(done.stdout)

        yield run


def states(answer):
    return {host["name"]: host["state"] for host in answer["hosts"]}


def studies():
    """The Python process of each."""
    return [pid for pid in living() if procs.command_line(pid)[1:4] == ["-m", "jitcost", "exec"]]


def test_a_study_on_a_fleet(cli, fleet):
    # Each host's second run waits at the gate, so that the test decides when a study ends.
    gate, seen = cli.folder / "gate", cli.folder / "seen"
    script = (
        f'echo "$1" >> {seen}; [ -e ran ] && while [ ! -e {gate} ]; do sleep 0.1; done; touch ran'
    )
    options = ("--arms", "none,control", "--rounds", 6, "--seed", 1, "--shared-core", "ignore")
    study = ("--pool", "--", "exec", *options, "--", "sh", "-c", script, "sh", WORD)
    started = fleet("start", *study)
    assert states(started) == {
        "alpha": "started",
        "beta": "started",
        "dead": "unreachable",
        "stranger": "unreachable",
    }
    assert "Host key verification failed" in started["hosts"][3]["detail"]

    wait_for(lambda: seen.exists() and seen.read_text() == f"{WORD}\n" * 2)
    assert sorted(states(fleet("status", *SOUND, code=0)).values()) == ["running", "waiting"]

    procs.send(studies(), signal.SIGKILL)
    gate.touch()
    again = states(fleet("start", *SOUND, *study, code=0))
    assert {again["alpha"], again["beta"]} == {"resumed", "started"}

    wait_for(lambda: len(list(cli.folder.glob("*/.local/share/jitcost-fleet/*/*/exit"))) == 2)
    collected = fleet("collect", "--out", "out")
    assert [states(collected)[name] for name in ("alpha", "beta")] == ["finished"] * 2
    assert [result["label"] for result in collected["comparison"]["results"]] == ["alpha", "beta"]
    assert (cli.folder / "out/comparison.html").exists()

    alpha, beta = (jitstats.load(cli.folder / "out" / name) for name in ("alpha", "beta"))
    assert (alpha.rounds, beta.rounds, collected["pooled"]["rounds"]) == (3, 3, 6)
    assert alpha.manifest.seed != beta.manifest.seed
    assert collected["pooled"]["arms"][1]["score_loss_pct"]["low"] is not None
    assert "pooled from 2 runs" in (cli.folder / "out/review.md").read_text()


PROJECT = {
    "index.html": '<script type="module" src="/assets/link.js"></script>',
    "assets/app.js": f'await fetch("size.json"); globalThis.run = () => {WORK};',
    "main.js": """import { size } from "sums";
        export const setup = () => fetch("size.json"), run = size;""",
    "size.json": "999",
    "node_modules/sums/package.json": '{"exports": {"import": "./esm/index.js"}}',
    "node_modules/sums/esm/index.js": f"export const size = () => {WORK};",
    "node_modules/sums/esm/unused.js": "",
    "broken.js": "function run() { missing(); }",
    "credentials.json": "{}",
    "src/server.js": "",
    ".env": "",
}


@pytest.fixture
def send(cli, monkeypatch):
    """Makes the parcel for a workload in a project's root, and returns the user's files in it."""
    monkeypatch.setenv("JITCOST_LOCK", cli.env["JITCOST_LOCK"])
    monkeypatch.setattr(trial, "_BATCHES", 8)
    for name, text in PROJECT.items():
        cli.write(f"project/{name}", text)
    (cli.folder / "project/assets/link.js").symlink_to("app.js")
    (cli.folder / "project/plain.txt").symlink_to(".env")

    def make(browser, entry):
        workload = cli.folder / "project" / entry
        command = ["matrix", "--browser", browser, "--workload", str(workload)]
        order = parcel.make(command, cli.folder / "parcel.zip")
        with zipfile.ZipFile(cli.folder / "parcel.zip") as archive:
            sent = [name for name in archive.namelist() if not name.startswith("package/")]
        assert order["command"][-1] == sent[0]
        return [name.removeprefix("inputs/4/") for name in sent]

    return make


def test_of_a_page_in_a_projects_root_only_what_it_loads_is_sent(send):
    assert send("chromium", ".") == ["index.html", "assets/app.js", "assets/link.js", "size.json"]


def test_a_module_is_sent_with_its_imports_and_what_it_reads(send):
    assert send("spidermonkey", "main.js") == [
        "main.js",
        "node_modules/sums/esm/index.js",
        "size.json",
    ]


def test_a_workload_that_does_not_run_here_is_not_sent(send):
    with pytest.raises(BadInput, match="missing is not defined"):
        send("spidermonkey", "broken.js")
