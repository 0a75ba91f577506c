import numpy as np


def detect(trace):
    follows_branch = np.roll(trace.records["is_branch"], 1) == 1
    return trace.is_cmov & follows_branch
