"""Runs the playbook, gathers what became of each host, and unpacks the results that they sent."""

import base64
import hashlib
import json
import subprocess
import zipfile
from collections.abc import Mapping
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
_MARK = "jitcost:"
_FORKS = "25"


@dataclass
class Host:
    name: str
    state: str = "failed"
    detail: str = ""
    run: str = ""

    @property
    def sound(self) -> bool:
        return self.state not in ("failed", "unreachable", "gate failed", "cannot tell")

    def take(self, event: Mapping[str, str]) -> None:
        if event["outcome"] != "ok":
            printed = (
                "" if event["outcome"] == "unreachable" else event["stdout"] or event["stderr"]
            )
            cause = printed or event["msg"]
            self.state, self.detail = event["outcome"], " ".join(cause.split())[-600:]
        elif event["stdout"].strip():
            answer = json.loads(event["stdout"].strip().splitlines()[-1])
            self.state, self.detail, self.run = (
                str(answer[key]) for key in ("state", "detail", "run")
            )


def _readable(inventory: Path, scratch: Path) -> Path:
    """Ansible cannot read past a byte-order mark, so such a file is copied, with the variables beside it."""
    if not inventory.exists():
        raise BadInput(f"{inventory} does not exist. --inventory takes an Ansible inventory.")
    if inventory.is_dir():
        return inventory
    text = inputs.read_text(inventory)
    if not inventory.read_bytes().startswith(b"\xef\xbb\xbf"):
        return inventory
    copy = scratch / "inventory" / inventory.name
    copy.parent.mkdir()
    copy.write_text(text, encoding="utf-8")
    for name in ("group_vars", "host_vars"):
        copy.with_name(name).symlink_to(inventory.absolute().with_name(name))
    return copy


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
    """The user's own Ansible and SSH settings apply, host-key checking among them."""
    if limit is not None and not limit.strip():
        raise BadInput(
            "--limit is empty, which would mean every host. Name hosts or groups, or leave it out."
        )
    source = _readable(inventory, scratch)
    variables = {
        "jitcost_action": action,
        "jitcost_exchange": str(scratch),
        "jitcost_order": base64.b64encode(json.dumps(order).encode()).decode(),
    }
    settings = {
        "ANSIBLE_CALLBACK_PLUGINS": str(_HERE / "callback_plugins"),
        "ANSIBLE_STDOUT_CALLBACK": "jitcost_lines",
        "ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED": "1",
        "ANSIBLE_NOCOLOR": "1",
        "PYTHONPYCACHEPREFIX": python_env.variables()["PYTHONPYCACHEPREFIX"],
        "LC_ALL": "C.UTF-8",
    }
    program = [
        python_env.ensure("fleet", install=install),
        "-m",
        "ansible",
        "playbook",
        _HERE / "playbook.yml",
    ]
    options = [
        "--inventory",
        source.absolute(),
        "--forks",
        _FORKS,
        "--extra-vars",
        json.dumps(variables),
    ]
    if limit:
        options.append(f"--limit={limit}")
    hosts: dict[str, Host] = {}
    with (
        (scratch / "ansible.log").open("w+") as log,
        subprocess.Popen(
            list(map(str, [*program, *options])),
            env=python_env.users_environment() | settings,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
        ) as ansible,
    ):
        try:
            for line in (line for line in ansible.stdout or () if line.startswith(_MARK)):
                event = json.loads(line.removeprefix(_MARK))
                hosts.setdefault(event["host"], Host(event["host"])).take(event)
                tell(Said(f"{event['host']}: {event['task']}: {event['outcome']}"))
        except BaseException:
            ansible.terminate()
            raise
        ansible.wait()
        log.seek(0)
        marked = [line.strip() for line in log if line.startswith(("[ERROR]", "[WARNING]"))]
        complaints = [line for line in marked if "'yaml' plugin" not in line]
    if not hosts:
        within = f" within --limit {limit}" if limit else ""
        raise BadInput(
            "\n  ".join(
                [f"Ansible found no host to work on in {inventory}{within}.", *complaints[:6]]
            )
        )
    return sorted(hosts.values(), key=lambda host: host.name)


def unpack(host: Host, scratch: Path, out: Path) -> Path | None:
    """The host's results folder, if it has a round to show. An earlier copy of the same study is brought up to date."""
    arrived = scratch / hashlib.sha256(host.name.encode()).hexdigest()
    folder = out / quote(host.name, safe="").replace("..", "%2E%2E")
    if not arrived.with_suffix(".zip").exists():
        return None
    try:
        with zipfile.ZipFile(arrived.with_suffix(".zip")) as parcel:
            parcel.extractall(arrived)
            if MANIFEST not in parcel.namelist():
                return None
            results = jitstats.load(arrived)
            if folder.exists() and read_manifest(folder).created != results.manifest.created:
                raise jitstats.ResultsError(
                    f"{folder} holds another study, and is never overwritten. Choose another --out."
                )
            parcel.extractall(folder)
    except (zipfile.BadZipFile, jitstats.ResultsError) as error:
        host.state, host.detail = "failed", str(error)
        return None
    return folder if results.rounds else None
