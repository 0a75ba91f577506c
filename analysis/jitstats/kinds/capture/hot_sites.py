"""The executed guards at each address, which is what a table indexed by PC has to hold."""

import pandas as pd

from jitstats.kinds.capture.document import OTHER, ArmOrFile, label


def by_subtest(sites: pd.DataFrame, capture: ArmOrFile) -> dict[str, list[int]]:
    """Returns the executions at each address of a guard that ran, the hottest first."""
    column = "arm" if capture["arm"] else "file"
    sites = sites[sites[column] == label(capture)]
    executed = sites[(sites["class"] != OTHER) & (sites["executions"] > 0)]
    hot = {}
    for subtest, rows in executed.groupby("subtest"):
        by_address = rows.groupby("address")["executions"].sum()
        hot[str(subtest)] = sorted(map(int, by_address), reverse=True)
    return hot
