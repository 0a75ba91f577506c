import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

import jitstats
from helpers.cli import living, wait_for
from jitcost.core.paths import NODE
from jitcost.setup import cache
from specctl import procs
from specctl.tree import Tree

SSHD = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")
#: It reaches the hosts through Ansible's templates and a shell, and has to arrive as it is.
WORD = "{{ 1 + 1 }} $HOME 'x'"
SOUND = ("--limit", "alpha,beta")


def listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True


@pytest.fixture
def fleet(cli):
    """Two sound hosts with a home each, one that is dead, and one whose key nobody has accepted."""
    folder = cli.folder
    for name in ("user_key", "host_key"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / name], check=True)
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)
    with ExitStack() as servers:
        held = {name: servers.enter_context(socket.socket()) for name in ("alpha", "beta", "dead", "stranger")}
        ports = {}
        for name, holder in held.items():
            holder.bind(("127.0.0.1", 0))
            ports[name] = holder.getsockname()[1]
            if name != "dead":
                holder.close()
                (folder / name).mkdir()
                settings = [f"HostKey {folder}/host_key", f"AuthorizedKeysFile {folder}/user_key.pub", "StrictModes no"]
                settings += [f"ListenAddress 127.0.0.1:{ports[name]}", "PidFile none", f"SetEnv HOME={folder / name}"]
                config = cli.write(f"{name}.conf", "\n".join([*settings, "Subsystem sftp internal-sftp"]))
                servers.enter_context(Tree([SSHD, "-D", "-e", "-f", config]))
                wait_for(lambda name=name: listening(ports[name]), 20)
        key = (folder / "host_key.pub").read_text()
        cli.write("known", "".join(f"[127.0.0.1]:{ports[name]} {key}" for name in ("alpha", "beta")))
        cli.write(
            "ssh_config",
            f"IdentityFile {folder}/user_key\nIdentitiesOnly yes\nUserKnownHostsFile {folder}/known\nBatchMode yes",
        )
        shared = {"JITCOST_CACHE": str(cache.root()), "JITCOST_PYTHON": os.path.realpath(sys.executable)}
        shared |= {name: value for name, value in cli.env.items() if name in ("JITCOST_LOCK", "TMPDIR")}
        lines = [
            "[machines]",
            *(f"{name}\tansible_host=127.0.0.1 ansible_port={port}" for name, port in ports.items()),
            "[machines:vars]",
            f"ansible_ssh_common_args=-F {folder}/ssh_config",
            f"ansible_python_interpreter={shared['JITCOST_PYTHON']}",
            f"ansible_remote_tmp={folder}/remote",
            f"jitcost_path={Path(shutil.which(NODE)).parent}",
            f"jitcost_environment={shared}",
        ]
        (folder / "hosts.ini").write_text("\n".join(lines), encoding="utf-8-sig", newline="\r\n")
        cli.env["ANSIBLE_HOME"] = str(cli.scratch / "ansible")

        def run(action, *arguments, code=1):
            done = cli.run("fleet", action, "--json", "--inventory", "hosts.ini", *arguments, code=code)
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
    script = f'echo "$1" >> {seen}; [ -e ran ] && while [ ! -e {gate} ]; do sleep 0.1; done; touch ran'
    study = ("--", "exec", "--arms", "none", "--rounds", 3, "--", "sh", "-c", script, "sh", WORD)
    started = fleet("start", *study)
    assert states(started) == {"alpha": "started", "beta": "started", "dead": "unreachable", "stranger": "unreachable"}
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
    assert [each["label"] for each in collected["comparison"]["results"]] == ["alpha", "beta"]
    assert [jitstats.load(cli.folder / "out" / name).rounds for name in ("alpha", "beta")] == [3, 3]
    assert (cli.folder / "out/comparison.html").exists()
