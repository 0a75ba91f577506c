"""Every default and limit of a study."""

BROWSER = "firefox"
WORKLOAD = "octane"
PROTOCOL = "paired"
PRECISION_PCT = 1.0
BUDGET_SECONDS = 30 * 60.0
RESULTS = "results"

QUICK_ROUNDS = 3
QUICK_SUBTESTS = ["Crypto", "Gameboy", "Box2D"]

#: CPU seconds for each arm and subtest, shared among the subtest's benchmarks.
WARM_UP_SECONDS = 0.4
MEASURE_SECONDS = 0.5
TURN_SECONDS = 0.04

#: How long a browser may take to start, or a page to answer one command.
TIMEOUT_SECONDS = 120.0
ATTEMPTS = 3

MAX_FILE_BYTES = 1 << 20
MAX_ARMS = 64
MAX_ROUNDS = 10_000
