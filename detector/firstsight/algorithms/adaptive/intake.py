"""Which rows the short-term memory keeps for the graph."""

import numpy as np

from firstsight.algorithms.adaptive.constants import FAR_STRIDE, MAX_STRIDE, RECENT, STRIDE_EVERY
from firstsight.algorithms.adaptive.records import SAMPLER
from firstsight.numeric.kernel import Floats, Records, inlined

_RISE, _SLACK = 1.5, 0.01  # Unknowns surge while their share is over `_RISE * usual + _SLACK`.
_REPETITIVE = 8  # Near copies lengthen the stride by this factor at the most.
_SURGING = 5  # From this much surge on, every unknown row is kept.


def next_stride(position: int, nodes: Records) -> float:
    """One row in this many is to be kept, so that the graph costs little beside classifying.

    It grows as the stream goes on, and faster while most rows are near copies of earlier ones.
    """
    fresh = nodes["fresh"]
    novelty = np.count_nonzero((fresh > 0) & (fresh == nodes["count"]) & (nodes["trained"] == 0))
    slowing = max(novelty / max(fresh.sum(), 1), 1 / _REPETITIVE)
    return float(min(1 + position / STRIDE_EVERY / slowing, MAX_STRIDE))


def far_weight(counters: Floats) -> float:
    """What a far row weighs beside an ordinary one: each is kept, unless they are common."""
    sampler = counters.view(SAMPLER)[0]
    share = 1 if sampler["surge"] > _SURGING else sampler["usual"]
    return float(min(max(FAR_STRIDE * share, 1) / sampler["stride"], 1))


@inlined
def keeps(sampler: Records, is_reached: bool, is_far: bool, position: int) -> bool:
    """Whether a row goes to the short-term memory.

    Rows are sampled evenly, so that they can be compared with the reference. On top of that, far
    rows are kept unless they are common, and unknown rows are kept while they surge.
    """
    unknown = 0.0 if is_reached else 1.0
    sampler["surge"] = max(0, sampler["surge"] + unknown - _RISE * sampler["usual"] - _SLACK)
    sampler["usual"] = max(sampler["usual"] + (unknown - sampler["usual"]) / (2 * RECENT), 1e-9)
    if not is_reached and sampler["surge"] > min(sampler["stride"], _SURGING):
        return True
    if is_far and position - sampler["last_far"] >= min(sampler["stride"], FAR_STRIDE):
        sampler["last_far"] = position
        return True
    sampler["skipped"] += 1
    if sampler["skipped"] < sampler["stride"]:
        return False
    sampler["skipped"] -= sampler["stride"]
    return True
