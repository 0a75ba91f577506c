"""Has Ansible print the outcome of each task on each host as one marked line of JSON."""

import json
from typing import Any

from ansible.plugins.callback import CallbackBase


class CallbackModule(CallbackBase):  # type: ignore[misc]
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "stdout"
    CALLBACK_NAME = "jitcost_lines"

    def _say(self, outcome: str, result: Any) -> None:
        printed = {key: str(result.result.get(key) or "") for key in ("stdout", "stderr", "msg")}
        event = {"host": result.host.get_name(), "task": result.task_name, "outcome": outcome}
        print(f"jitcost:{json.dumps(event | printed)}", flush=True)

    def v2_runner_on_ok(self, result: Any) -> None:
        self._say("ok", result)

    def v2_runner_on_failed(self, result: Any, ignore_errors: bool = False) -> None:
        self._say("failed", result)

    def v2_runner_on_unreachable(self, result: Any) -> None:
        self._say("unreachable", result)
