"""The action that takes back the last thing that a person did to a pattern."""

from collections.abc import Sequence
from typing import NamedTuple

from firstsight import InputError
from firstsight.names import History

from firstsight_worker.control.catalogue import TimedEvent
from firstsight_worker.control.labelling import check
from firstsight_worker.runtime.labels import Action, Merge, NamePattern, Unmerge


class Undo(NamedTuple):
    """A form's button, target and fields."""

    text: str
    pattern: str
    verb: str
    fields: dict[str, str]


def undo_for(life: Sequence[TimedEvent], history: History) -> Undo | None:
    """`life` has the pattern's events. Those of one action share its revision."""
    revision = max((each.event.revision or 0 for each in life), default=0)
    last = [each for each in life if revision > 0 and each.event.revision == revision]
    if not last:
        return None
    event, before = last[0].event, max(each.named for each in last)
    pattern = event.pattern
    action: Action
    if event.type == "labelled":
        action, fields = NamePattern(pattern, before or None), {"class": before}
        undo = Undo("Undo the name", pattern, "name", fields if before else {"clear": "yes"})
    elif event.type == "merged":
        action, undo = Unmerge(pattern), Undo("Undo the merge", pattern, "unmerge", {})
    else:
        into = event.into or ""
        action, undo = Merge(pattern, into), Undo("Merge again", pattern, "merge", {"into": into})
    try:
        check(history, action)
    except InputError:
        return None
    return undo
