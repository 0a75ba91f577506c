"""Runs the playbook, gathers what became of each host, and unpacks the results that they sent."""

import base64
import codecs
import hashlib
import json
import subprocess
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import jitstats
from jitcost.core import inputs
from jitcost.core.errors import BadInput
from jitcost.core.events import Listener, Said
from jitcost.setup import python_env
from jitstats.store.format import MANIFEST
from jitstats.store.reading import read_manifest

_HERE = Path(__file__).parent
#: callback_plugins/jitcost_lines.py begins each of its lines with this.
_MARK = "jitcost:"
#: Ansible works on this many hosts at once.
_FORKS = 25
_MOST_DETAIL_CHARACTERS = 600
_MOST_COMPLAINTS = 6


@dataclass
class Host:
    """What has become of one host of the inventory."""

    name: str
    state: str = "failed"
    detail: str = ""
    run: str = ""

    @property
    def sound(self) -> bool:
        return self.state not in ("failed", "unreachable", "gate failed", "cannot tell")

    def update(self, event: Mapping[str, str]) -> None:
        """Takes in the outcome of one task on this host."""
        if event["outcome"] != "ok":
            self.state = event["outcome"]
            self.detail = " ".join(_cause_of(event).split())[-_MOST_DETAIL_CHARACTERS:]
        elif printed := event["stdout"].strip():
            answer = json.loads(printed.splitlines()[-1])
            self.state = str(answer["state"])
            self.detail = str(answer["detail"])
            self.run = str(answer["run"])


def _cause_of(event: Mapping[str, str]) -> str:
    if event["outcome"] == "unreachable":
        return event["msg"]
    return event["stdout"] or event["stderr"] or event["msg"]


def _readable(inventory: Path, scratch: Path) -> Path:
    """Returns the inventory in a form that Ansible can read.

    Ansible cannot read past a byte-order mark. A file that has one is copied without it, and the
    variables beside it are linked.
    """
    if not inventory.exists():
        raise BadInput(f"{inventory} does not exist. --inventory takes an Ansible inventory.")
    if inventory.is_dir():
        return inventory
    text = inputs.read_text(inventory)
    if not inventory.read_bytes().startswith(codecs.BOM_UTF8):
        return inventory
    copy = scratch / "inventory" / inventory.name
    copy.parent.mkdir()
    copy.write_text(text, encoding="utf-8")
    for name in ("group_vars", "host_vars"):
        copy.with_name(name).symlink_to(inventory.absolute().with_name(name))
    return copy


def _ansible_environment() -> dict[str, str]:
    return python_env.users_environment() | {
        "ANSIBLE_CALLBACK_PLUGINS": str(_HERE / "callback_plugins"),
        "ANSIBLE_STDOUT_CALLBACK": "jitcost_lines",
        "ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED": "1",
        "ANSIBLE_NOCOLOR": "1",
        "PYTHONPYCACHEPREFIX": python_env.variables()["PYTHONPYCACHEPREFIX"],
        "LC_ALL": "C.UTF-8",
    }


def _follow(lines: Iterable[str], tell: Listener) -> list[Host]:
    """Reads Ansible's output to its end, and returns the hosts that it spoke of, by name."""
    hosts: dict[str, Host] = {}
    for line in lines:
        if not line.startswith(_MARK):
            continue
        event = json.loads(line.removeprefix(_MARK))
        name = event["host"]
        hosts.setdefault(name, Host(name)).update(event)
        tell(Said(f"{name}: {event['task']}: {event['outcome']}"))
    return [hosts[name] for name in sorted(hosts)]


def _run_ansible(command: Sequence[str], log_file: Path, tell: Listener) -> list[Host]:
    with (
        log_file.open("w") as log,
        subprocess.Popen(
            command,
            env=_ansible_environment(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
        ) as ansible,
    ):
        try:
            return _follow(ansible.stdout or (), tell)
        except BaseException:
            ansible.terminate()
            raise


def _complaints(log_file: Path) -> list[str]:
    lines = log_file.read_text().splitlines()
    marked = [line.strip() for line in lines if line.startswith(("[ERROR]", "[WARNING]"))]
    return [line for line in marked if "'yaml' plugin" not in line][:_MOST_COMPLAINTS]


def run(
    action: str,
    inventory: Path,
    order: Mapping[str, object],
    scratch: Path,
    tell: Listener,
    *,
    limit: str | None,
    install: bool,
) -> list[Host]:
    """Runs the playbook for one action, and returns what became of each host.

    The user's own Ansible and SSH settings apply, host-key checking among them.
    """
    if limit is not None and not limit.strip():
        raise BadInput(
            "--limit is empty, which would mean every host. Name hosts or groups, or leave it out."
        )
    readable_inventory = _readable(inventory, scratch)
    variables = {
        "jitcost_action": action,
        "jitcost_exchange": str(scratch),
        "jitcost_order": base64.b64encode(json.dumps(order).encode()).decode(),
    }
    python = python_env.ensure("fleet", install=install)
    command = [str(python), "-m", "ansible", "playbook", str(_HERE / "playbook.yml")]
    command += ["--inventory", str(readable_inventory.absolute())]
    command += ["--forks", str(_FORKS), "--extra-vars", json.dumps(variables)]
    if limit:
        command.append(f"--limit={limit}")
    log_file = scratch / "ansible.log"
    hosts = _run_ansible(command, log_file, tell)
    if not hosts:
        within = f" within --limit {limit}" if limit else ""
        message = f"Ansible found no host in {inventory}{within}."
        raise BadInput("\n  ".join([message, *_complaints(log_file)]))
    return hosts


def unpack(host: Host, scratch: Path, out: Path) -> Path | None:
    """Unpacks a host's results below `out`, and returns that folder if it has a round to show.

    An earlier copy of the same study is brought up to date.
    """
    arrived = scratch / hashlib.sha256(host.name.encode()).hexdigest()
    archive = arrived.with_suffix(".zip")
    folder = out / quote(host.name, safe="").replace("..", "%2E%2E")
    if not archive.exists():
        return None
    try:
        with zipfile.ZipFile(archive) as parcel:
            parcel.extractall(arrived)
            if MANIFEST not in parcel.namelist():
                return None
            results = jitstats.load(arrived)
            if folder.exists() and read_manifest(folder).created != results.manifest.created:
                raise jitstats.ResultsError(
                    f"{folder} holds another study, and jitcost will not overwrite it. "
                    "Choose another --out."
                )
            parcel.extractall(folder)
    except (zipfile.BadZipFile, jitstats.ResultsError) as error:
        host.state = "failed"
        host.detail = str(error)
        return None
    return folder if results.rounds else None
