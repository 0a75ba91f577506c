"""Every default and limit of a study."""

BROWSER = "firefox"
WORKLOAD = "octane"
#: The names that never mean a folder of the same name.
NAMED_WORKLOADS = ("octane", "frames", "speedometer", "jetstream", "speedometer3", "jetstream3")
PRECISION_PCT = 1.0
BUDGET_SECONDS = 30 * 60.0
RESULTS = "results"
SHARED_CORE = "wait"

QUICK_ROUNDS = 3
QUICK_SUBTESTS = ["Crypto", "Gameboy", "Box2D"]
MICRO_ROUNDS = 10
#: The windows for each arm and subtest of `asm --dynamic`.
DYNAMIC_WINDOWS = 40

#: The least and the most CPU seconds of warm-up for each arm and subtest, shared among its parts.
WARM_UP_SECONDS = (0.18, 0.6)
#: The CPU seconds that are measured, shared in the same way. Longer stretches hardly narrow the
#: intervals: most of the variance lies between processes.
MEASURE_SECONDS = 0.18
#: Where each iteration compiles anew, the variance lies between iterations, so a stretch is
#: this many times as long.
LONGER_WHEN_ANEW = 1.75
#: A stretch is run in up to this many steps, which all arms begin together. A slow arm ends each
#: step alone, and so is alone at several moments, and not only in the last.
STEPS = 3
#: The fastest of this many empty commands is subtracted from a step with a single iteration.
EMPTY_COMMANDS = 3
#: Each page allocates and drops this much before its workload: enough to go through a pinned young
#: generation.
PRIMING_BYTES = 36 << 20
#: The most arms that run at the same time. More are measured in groups, each with the baseline.
MAX_GROUP = 8
TURN_SECONDS = 0.04

#: How long a browser may take to start, or a page to answer one command.
TIMEOUT_SECONDS = 120.0
COMMAND_TIMEOUT_SECONDS = 6 * 3600.0
ATTEMPTS = 3

MAX_FILE_BYTES = 1 << 20
MAX_ARMS = 64
MAX_ROUNDS = 10_000
