"""Sets up jitcost's Python environment, and goes on in it with the package `figures`."""

import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parents[1] / "driver"))

from jitcost.core.errors import exit_on_error  # noqa: E402
from jitcost.setup import python_env  # noqa: E402

if __name__ == "__main__":
    with exit_on_error():
        folders = [str(HERE.parent), str(HERE.parents[1] / "tests")]
        entry = f"import sys; sys.path += {folders!r}; from figures.pages import main; main()"
        python_env.continue_in(python_env.ensure(install=True), ["-c", entry, *sys.argv[1:]])
