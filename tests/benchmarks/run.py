"""Sets up jitcost's Python environment, and goes on in it with the package `benchmarks`."""

import sys
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(TESTS.parent / "driver"))

from jitcost.core.errors import exit_on_error  # noqa: E402
from jitcost.setup import python_env  # noqa: E402

ENTRY = f"""import sys
sys.path.append({str(TESTS)!r})
from benchmarks.command import main
main()"""

if __name__ == "__main__":
    with exit_on_error():
        python = python_env.ensure(install="--no-install" not in sys.argv)
        python_env.continue_in(python, ["-c", ENTRY, *sys.argv[1:]])
