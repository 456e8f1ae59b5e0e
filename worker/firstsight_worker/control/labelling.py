"""What people say about patterns and rows, checked before it goes to the labels topic."""

from firstsight import InputError
from firstsight.labels import check_length, class_name
from firstsight.names import MINTED, History

from firstsight_worker.control.places import Place
from firstsight_worker.runtime.labels import Action, LabelRow, Merge, NamePattern, Unmerge

ControlMessage = Action | LabelRow

_BY_ID = "id="


def label_for(subject: str, answer: str | None) -> NamePattern | LabelRow:
    """The message that gives a class to a pattern or a row. None takes a pattern's name back.

    >>> label_for("NP-3", "scan"), label_for("0:41", "scan").offset, label_for("id=a1", "scan").id
    (NamePattern(pattern='NP-3', label='scan'), 41, 'a1')
    """
    name = None if answer is None else _class(answer)
    if MINTED.fullmatch(pattern := pattern_name(subject)):
        return NamePattern(pattern, name)
    if not subject.startswith(_BY_ID) and ":" not in subject:
        raise InputError(f"{subject!r} is neither a pattern (NP-3) nor a row (0:41, or id=a1)")
    if name is None:
        raise InputError("a row's label cannot be cleared; label it again instead")
    if subject.startswith(_BY_ID):
        return LabelRow(id=subject.removeprefix(_BY_ID), label=name)
    partition, offset, row = Place.parse(subject)
    return LabelRow(partition=partition, offset=offset, index=row if row >= 0 else None, label=name)


def pattern_name(typed: str) -> str:
    """
    >>> pattern_name(" np-3-p2 ")
    'NP-3-p2'
    """
    name = typed.strip()
    return name[:2].upper() + name[2:]


def check(history: History, message: ControlMessage) -> None:
    """Raise InputError with the reason, if the worker would refuse this."""
    match message:
        case NamePattern(pattern, label):
            history.check_label(pattern, label)
        case Merge(pattern, into):
            history.check_merge(pattern, into)
        case Unmerge(pattern):
            history.check_unmerge(pattern)


def subject_of(message: ControlMessage) -> str:
    if not isinstance(message, LabelRow):
        return message.pattern
    if message.partition is None or message.offset is None:
        return "A row" if message.id is None else f"{_BY_ID}{message.id}"
    return str(
        Place(message.partition, message.offset, -1 if message.index is None else message.index)
    )


def describe(message: ControlMessage) -> str:
    """What will be so, once it has been applied."""
    match message:
        case NamePattern(pattern, label):
            return f"{pattern} is {label}" if label else f"{pattern} has its own name again"
        case Merge(pattern, into):
            return f"{pattern} and {into} are one pattern"
        case Unmerge(pattern):
            return f"{pattern} is a pattern of its own again"
    return f"{subject_of(message)} is {message.label}"


def _class(answer: str) -> str:
    """The class as decisions will spell it."""
    if MINTED.fullmatch(answer.strip()):
        raise InputError(f"{answer} is no class; to join two patterns, merge them")
    if not (name := class_name(answer)):
        raise InputError(f"{answer!r} cannot name a class")
    check_length(name)
    return name
