"""An engine and a machine that exist only as a script, so that whole studies take milliseconds.

The runner, the protocols, verification and the store are the real ones. What they read from /proc
is answered here.
"""

import itertools
import math
import os
from concurrent.futures import Future
from pathlib import Path
from types import SimpleNamespace

from helpers.fake_core import FakeCore, Undisturbed
from jitcost import engines, meters, workloads
from jitcost.arms import session, ssbd_effect
from jitcost.arms.survey import Surveyor
from jitcost.core.fingerprint import Fingerprint
from jitcost.engines.base import Configuration, Engine, Instance, Settings
from jitcost.harness.page import Content, Page
from jitcost.host import cores, load, machine
from jitcost.host.cores import Reservation
from jitcost.protocols import lockstep
from jitcost.run import crews, resume
from jitcost.run.plan import prepare
from jitcost.run.runner import Runner
from jitcost.study.mitigations import Mitigation
from jitcost.study.model import Study
from jitcost.workloads.base import Workload, choose_subtests
from jitstats.store.reading import read_manifest
from jitstats.store.writing import Store
from specctl import host, procs, status

#: The true cost of each mitigation, as log(time / baseline's time).
COSTS = {"index": 0.04, "object": 0.04, "string": 0.01, "ssbd": 0.18}
ITERATION_SECONDS = 0.03
#: Above any real process id, so that no signal can reach a real process.
_pids = itertools.count(1 << 23)


def true_loss(*mitigations):
    return 100 * -math.expm1(-sum(COSTS[name] for name in mitigations))


class FakePage(Page):
    def __init__(self, instance):
        self.pid = next(_pids)
        super().__init__(SimpleNamespace(pids=lambda: [self.pid], reaper_pid=self.pid), 1)
        self.instance = instance
        self.world = instance.world
        self.used_ns = 0
        self.subtest = ""
        self.world.pages[self.pid] = self

    def address(self, script):
        return str(script)

    def deliver(self, command):
        op = command["op"]
        world = self.world
        if op == "parts":
            self.subtest = command["subtest"]
            world.opened.append((self.instance.name, self.subtest))
            self.seconds = ITERATION_SECONDS * math.exp(self.instance.cost + world.noise(self))
        if op == "prepare":
            self.used_ns += round(1e9 * world.preparation_seconds)
        if op == "run":
            self.used_ns += round(1e9 * world.command_seconds)
            self.seconds *= world.growth
            seconds = self.seconds * command["iterations"]
            seconds = world.core.work(seconds, has_ssbd="ssbd" in self.instance.on)
            self.used_ns += round(1e9 * seconds)
        error = world.fault(self, op)
        results = {"parts": [self.subtest], "setup": bool(world.preparation_seconds)}
        self.replies.put({"error": error} if error else {"result": results.get(op)})


class FakeInstance(Instance):
    def __init__(self, world, settings):
        super().__init__(Path("fake"), settings, 1)
        self.world = world
        self.is_parent = "PARENT" in settings.env
        self.on = list(settings.flags)
        if settings.ssbd == "prctl":
            self.on.append("ssbd")
        self.name = "+".join(self.on) or "none"
        self.cost = sum(COSTS[name] for name in self.on)

    def start(self):
        self.world.started.append(self)
        self.world.now += 1

    def open(self, content):
        return FakePage(self)

    def observe(self, page):
        states = {name: name in self.on for name in COSTS if name != "ssbd"}
        return states | self.world.override(page)


class FakeEngine(Engine):
    title = "Fake"
    version = "1"
    jit_study = "ladder"

    def __init__(self, world, request):
        self.world = world
        self.fingerprint = Fingerprint()
        self.mitigations = {
            name: Mitigation(description="", observed=name) for name in COSTS if name != "ssbd"
        }
        super().__init__(request, FakeInstance(world, request.plain))

    def launch(self, settings):
        return FakeInstance(self.world, settings)

    def switches(self):
        return {name.upper(): name for name in self.mitigations}

    def configure(self, asked):
        return Configuration(
            Settings(flags=sorted(asked.mitigations)), dict(asked.pinned(self.mitigations))
        )


class FakeWorkload(Workload):
    title = "Fake work"

    def __init__(self, argument, subtests):
        self.subtests = choose_subtests(subtests, list(argument or "ABC"))

    def content(self, subtests):
        return Content()


class InTurn:
    """Stands in for a thread pool, so that the order of everything is fixed."""

    def __init__(self, size):
        pass

    def submit(self, function, *arguments):
        future = Future()
        try:
            future.set_result(function(*arguments))
        except Exception as error:
            future.set_exception(error)
        return future

    def shutdown(self, wait):
        pass


class World:
    """The scripted machine. Tests replace `noise`, `fault` and `override`."""

    def __init__(self, monkeypatch):
        facts = machine.describe()
        self.now = 0.0
        self.memory = 1 << 40
        #: What /proc says of SSBD, in place of the truth. Tasks then cannot control it.
        self.ssbd_text = None
        #: Why SSBD has no real effect.
        self.ssbd_ignored = None
        #: Each run of a page takes this many times as long as the one before.
        self.growth = 1
        self.preparation_seconds = 0
        self.command_seconds = 0
        self.pages = {}
        self.opened = []
        self.started = []
        self.events = []
        #: What a page adds to the log of its time.
        self.noise = lambda page: 0
        #: The error with which a page answers a command.
        self.fault = lambda page, op: None
        #: What is observed of a page, in place of the truth.
        self.override = lambda page: {}
        self.core = FakeCore(self, monkeypatch)
        monkeypatch.setitem(engines.ENGINES, "fake", lambda request: FakeEngine(self, request))
        monkeypatch.setitem(workloads.WORKLOADS, "fake", FakeWorkload)
        for owner, name, value in [
            (procs, "thread_cpu_ns", lambda pid, tid: self.pages[pid].used_ns),
            (procs, "process_cpu_ns", lambda pid: self.pages[pid].used_ns),
            (procs, "descendants", lambda *roots: []),
            (status, "of_thread", self._status),
            (host, "probe", self._probe),
            (load, "Disturbance", Undisturbed),
            (ssbd_effect, "why_not_real", lambda: self.ssbd_ignored),
            (meters, "available", lambda one_at_a_time, threaded=False: ([], {})),
            (machine, "describe", lambda: facts),
            (machine, "available_memory", lambda: self.memory),
            (Reservation, "_other_threads", lambda reservation: set()),
            (crews, "_LEAST_CELLS", math.inf),
            (os, "sched_getaffinity", lambda pid: {0, 1}),
            (os, "sched_setaffinity", lambda pid, cpus: None),
            (cores, "cpu_list", lambda file: set()),
            (cores, "siblings_of", lambda cpu, devices: frozenset([cpu])),
            (os, "fsync", lambda descriptor: None),
            (session, "ThreadPoolExecutor", InTurn),
            (lockstep, "clock", lambda: self.now),
        ]:
            monkeypatch.setattr(owner, name, value)

    def _probe(self, feature):
        return host.Control(self.ssbd_text is None, "The script says so.")

    def _status(self, pid):
        instance = self.pages[pid].instance if pid in self.pages else None
        has_ssbd = instance and "ssbd" in instance.on
        has_stibp = instance and instance.settings.stibp == "prctl"
        bypass = "thread mitigated" if has_ssbd else "thread vulnerable"
        branches = "conditional disabled" if has_stibp else "conditional enabled"
        return status.parse(
            f"Speculation_Store_Bypass: {self.ssbd_text or bypass}\n"
            f"SpeculationIndirectBranch: {branches}"
        )

    def fail(self, *numbers, op="teardown", error="scripted"):
        """Makes the baseline fail at those of its commands `op`, counted from 1.

        An exception is raised, and a text is the page's error.
        """
        counter = itertools.count(1)

        def fault(page, present_op):
            if present_op != op or page.instance.name != "none" or next(counter) not in numbers:
                return None
            if isinstance(error, BaseException):
                raise error
            return error

        self.fault = fault

    def plan(self, **options):
        study = Study(**{"browser": "fake", "workload": "fake", "seed": 1} | options)
        with Surveyor(install=False) as surveyor:
            plan = prepare(study, surveyor)
        self.started.clear()
        self.pages.clear()
        return plan

    def run(self, folder, **options):
        """Runs a study into the folder, and resumes it if that exists."""
        plan = self.plan(**options)
        if folder.exists():
            resume.require_same(folder, read_manifest(folder), plan.manifest([]))
            store = Store.reopen(folder)
        else:
            store = Store.create(folder, plan.manifest([]))
        Runner(plan, store, self.events.append, lambda: self.now).run()
        return store.results
