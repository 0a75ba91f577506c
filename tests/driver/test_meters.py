import mmap
import os
import subprocess
import sys
import time

import pytest

from helpers.cli import wait_for
from jitcost import meters
from jitcost.host import load, machine
from jitcost.host.cores import Cores
from jitcost.meters.counters import SOFTWARE, Counters, RawCount, total
from jitcost.meters.energy import Energy
from specctl.tree import Tree

TASK_CLOCK, PAGE_FAULTS, NO_SUCH_EVENT = (SOFTWARE, 1), (SOFTWARE, 2), (SOFTWARE, 999)


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{content}\n")


def joules(root, zones):
    """`zones` has each folder's name, and its counter before and after."""
    for folder, (name, before, _) in zones.items():
        files = {"name": name, "energy_uj": before, "max_energy_range_uj": 262143999938}
        write(root / folder, files)
    finish = Energy(root).start(0)
    write(root, {f"{folder}/energy_uj": after for folder, (_, _, after) in zones.items()})
    return {reading.metric: reading.value for reading in finish()}


def test_a_counter_that_wraps(tmp_path):
    zones = {"intel-rapl:0": ("package-0", 262143000000, 1000000)}
    assert joules(tmp_path, zones) == {"package_energy": 1.999938}


def test_no_joule_is_counted_twice(tmp_path):
    zones = {
        "intel-rapl:1": ("psys", 0, 10_000_000),
        "intel-rapl:0": ("package-0", 0, 4_000_000),
        "intel-rapl:0:0": ("core", 0, 1_000_000),
        "intel-rapl-mmio:0": ("package-0", 0, 4_000_000),
    }
    assert joules(tmp_path, zones) == {"package_energy": 4, "platform_energy": 10}


def test_sockets_add_up_unless_one_cannot_be_read(tmp_path):
    first = {"intel-rapl:0": ("package-0", 0, 4_000_000)}
    readable = {"intel-rapl:1": ("package-1", 0, 3_000_000)}
    assert joules(tmp_path, first | readable) == {"package_energy": 7}
    unreadable = {"intel-rapl:1": ("package-1", 0, "")}
    assert joules(tmp_path, first | unreadable) == {"package_energy": None}


def test_energy_says_why_it_is_unavailable(tmp_path):
    def reason(one_at_a_time):
        return meters.available(one_at_a_time, [lambda: Energy(tmp_path)])[1].get("energy")

    assert "no RAPL" in reason(True)
    write(tmp_path, {"intel-rapl:0/name": "package-0"})
    assert "cannot be read" in reason(True)
    write(tmp_path, {"intel-rapl:0/energy_uj": 1})
    assert "--protocol turns" in reason(False)
    assert reason(True) is None


@pytest.mark.parametrize(
    ("counts", "value"),
    [
        ([RawCount(7, 100, 100)], 7),
        ([], None),
        ([RawCount(0, 100, 0)], None),
        ([RawCount(7, 100, 50)], None),
        ([RawCount(int(5e9 * 0.02), 100, 2), RawCount(int(1e10 * 0.98), 100, 98)], 9.9e9),
    ],
)
def test_a_count_is_whole_or_missing(counts, value):
    assert total(counts) == value


@pytest.mark.slow
def test_the_real_reader_on_the_kernels_software_events():
    meter = Counters({"clock": TASK_CLOCK, "faults": PAGE_FAULTS, "unsupported": NO_SUCH_EVENT})
    if reason := meter.unavailable():
        pytest.skip(reason)
    finish = meter.start(os.getpid(), children=True)
    with mmap.mmap(-1, 50_000 << 12) as memory:
        memory[::4096] = bytes(50_000)
    touching = "import mmap; page = mmap.mmap(-1, 5000 << 12); page[::4096] = bytes(5000)"
    subprocess.run([sys.executable, "-c", touching])
    counts = {reading.metric: reading.value for reading in finish()}
    assert 5000 <= counts["faults"] < 50_000, "the launcher's own faults are left out"
    assert counts["clock"] > 0
    assert counts["unsupported"] is None


def test_all_arms_get_a_performance_core_with_idle_hyperthreads(tmp_path):
    write(
        tmp_path, {"cpu_core/cpus": "0-3", "system/cpu/cpu3/topology/thread_siblings_list": "2-3"}
    )
    cores = Cores.choose(set(range(8)), tmp_path)
    assert (cores.measuring, cores.others, cores.first(8)[-1]) == (3, {0, 1, 4, 5, 6, 7}, 2)


@pytest.mark.parametrize(
    ("file", "sizes"),
    [("cpu_capacity", (1024, 1024, 400)), ("cpufreq/cpuinfo_max_freq", (50, 49, 33))],
)
def test_other_makers_big_cores_are_known_by_capacity_or_frequency(tmp_path, file, sizes):
    write(tmp_path, {f"system/cpu/cpu{cpu}/{file}": size for cpu, size in enumerate(sizes)})
    assert Cores.choose({0, 1, 2}, tmp_path).measuring == 1
    cpuinfo = "processor: 0\nCPU part: small\n\nprocessor: 1\nCPU part: big\n\nHardware: board"
    write(tmp_path, {"cpuinfo": cpuinfo})
    assert machine.cpu_fields(tmp_path / "cpuinfo", 1) == {
        "processor": "1",
        "CPU part": "big",
        "Hardware": "board",
    }


def test_with_one_physical_core_other_work_keeps_off_the_sibling(tmp_path):
    write(tmp_path, {f"system/cpu/cpu{cpu}/topology/thread_siblings_list": "0-1" for cpu in (0, 1)})
    cores = Cores.choose({0, 1}, tmp_path)
    assert (cores.measuring, cores.others) == (1, {1})


def test_lanes_never_share_a_physical_core(tmp_path):
    write(
        tmp_path,
        {
            f"system/cpu/cpu{cpu}/topology/thread_siblings_list": f"{cpu % 4},{cpu % 4 + 4}"
            for cpu in range(8)
        },
    )
    first, second = Cores.lanes(2, set(range(8)), tmp_path)
    assert (first.allowed, second.allowed, first.others) == ({1, 3, 5, 7}, {0, 2, 4, 6}, {1, 5})


@pytest.mark.slow
def test_a_strangers_busy_loop_is_noticed():
    cpu = max(os.sched_getaffinity(0))
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as loop:
        os.sched_setaffinity(loop.pid, [cpu])
        disturbance = load.Disturbance([cpu], [])
        time.sleep(1)
        found = disturbance.flags(of_pinned_cpu=True)
        loop.kill()
    assert found == ["disturbed"]


def test_a_zone_that_leads_nowhere_is_unavailable(tmp_path):
    (tmp_path / "intel-rapl:0").symlink_to("../../devices/gone")
    assert "no RAPL" in Energy(tmp_path).unavailable()


def test_the_tightest_cpu_quota_is_found(tmp_path):
    write(tmp_path, {"proc/self/cgroup": "0::/a/b", "sys/fs/cgroup/a/b/cpu.max": "max 100000"})
    assert machine.cpu_quota(tmp_path) is None
    write(tmp_path, {"sys/fs/cgroup/a/cpu.max": "150000 100000"})
    assert machine.cpu_quota(tmp_path) == 1.5


@pytest.mark.parametrize(("neighbour", "flags"), [(7, ["disturbed"]), (3, [])])
def test_one_neighbour_among_eight_cpus_counts_on_the_measuring_core(monkeypatch, neighbour, flags):
    now = [0]
    monkeypatch.setattr(load.time, "monotonic", lambda: now[0])
    monkeypatch.setattr(load, "_own_seconds", lambda roots: 0)
    monkeypatch.setattr(load, "_busy_seconds", lambda cpus: now[0] * 0.5 * (neighbour in cpus))
    disturbance = load.Disturbance(range(8), [], (7, []))
    now[0] = 1
    assert disturbance.flags(of_pinned_cpu=True) == flags


def test_available_memory_respects_the_tightest_cgroup(tmp_path):
    write(tmp_path, {"proc/meminfo": "MemAvailable: 4000 kB", "proc/self/cgroup": "0::/a/b"})
    assert machine.available_memory(tmp_path) == 4000 << 10
    write(
        tmp_path / "sys/fs/cgroup/a",
        {"memory.max": 1000, "memory.current": 900, "memory.stat": "inactive_file 200"},
    )
    assert machine.available_memory(tmp_path) == 300


@pytest.mark.slow
def test_work_of_a_launch_is_not_foreign_even_after_its_process_has_ended():
    command = ["sh", "-c", "(ulimit -t 1; while :; do :; done); echo done; sleep 60"]
    with Tree(command, os.environ) as tree:
        before = load._own_seconds([tree.reaper_pid]) - time.process_time()
        wait_for(tree.output)
        assert load._own_seconds([tree.reaper_pid]) - time.process_time() > before + 0.1
