"""Runs several rounds at once, each on physical cores of its own."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

from jitcost.protocols.base import Protocol
from jitcost.run.rounds import Round


def run_side_by_side(
    lanes: Sequence[Protocol],
    rounds: Sequence[Round],
    run: Callable[[Round], None],
    cancel: Callable[[], None],
) -> None:
    """Runs each round under the protocol of a lane. A failure calls `cancel` to end the others."""

    def run_in_lane(protocol: Protocol, round_: Round) -> None:
        # This pins the thread, and so all that it starts.
        os.sched_setaffinity(0, protocol.cores.allowed)
        run(round_.under(protocol))

    with ThreadPoolExecutor(len(rounds)) as pool:
        running = [
            pool.submit(run_in_lane, protocol, round_)
            for protocol, round_ in zip(lanes, rounds, strict=False)
        ]
        try:
            for lane in wait(running, return_when=FIRST_EXCEPTION).done:
                lane.result()
        except BaseException:
            cancel()
            raise
