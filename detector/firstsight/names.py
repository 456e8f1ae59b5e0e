"""The one record of names: a pure fold over events, which workers and commands all use.

The record keeps facts: which patterns were found, which pairs were merged or unmerged, and what
people called them. What a pattern is called now is worked out from those facts alone, so readers
that have seen the same events agree, whatever order they saw them in.

>>> def event(type, pattern, **fields):
...     return Event(id="", type=type, pattern=pattern, position=0, partition=0, **fields)
>>> names = Names()
>>> names.apply(event("labelled", "NP-2", label="scan", revision=1))
>>> names.apply(event("merged", "NP-2", into="NP-1"))
>>> names.resolve("NP-2"), names.label_of("NP-1")
('NP-1', 'scan')
"""

import re
from collections.abc import Iterable
from functools import cached_property, lru_cache
from typing import Literal, NamedTuple, Self

import msgspec

from firstsight.errors import InputError
from firstsight.events import Event, fingerprint
from firstsight.labels import PATTERN_PREFIX, UNKNOWN

Kind = Literal["known", "pattern", "unknown"]
Activity = Literal["awake", "asleep", "forgotten"]

MINTED = re.compile(r"(NP|MC)-([1-9][0-9]{0,17})(?:-p([1-9][0-9]{0,8}))?")

_AUTOMATIC = -1  # The revision of a detector's own merge, which any person's action overrides.
_ACTIVITY: dict[str, Activity] = {
    **dict.fromkeys(("new", "inherited", "adopted", "extended", "recurred"), "awake"),
    "slept": "asleep",
    "forgotten": "forgotten",
}


def minted(prefix: Literal["NP", "MC"], serial: int, shard: int) -> str:
    """The name of a pattern or a micro-cluster. Two shards never mint the same one."""
    return f"{prefix}-{serial}-p{shard}" if shard else f"{prefix}-{serial}"


def kind_of(label: str) -> Kind:
    if label.startswith(PATTERN_PREFIX):
        return "pattern"
    return "unknown" if label == UNKNOWN else "known"


@lru_cache(2**14)
def rank(name: str) -> tuple[int, int]:
    """Classes sort first, and then patterns by age. A merge keeps the name that sorts first."""
    match = MINTED.fullmatch(name)
    return (int(match[2]), int(match[3] or 0)) if match else (0, 0)


class Answer(NamedTuple):
    """What a person, or a labelled row, called a pattern. An empty label takes a name back."""

    revision: int
    label: str


class Link(NamedTuple):
    """Whether two patterns were last merged or unmerged."""

    revision: int
    merged: bool


class Report(NamedTuple):
    """A shard's latest word on a pattern."""

    order: tuple[int, int, int]
    activity: Activity


class Group(NamedTuple):
    """Names that count as one, oldest first, and the class that they go by, if any."""

    members: tuple[str, ...]
    label: str


class Names(msgspec.Struct, dict=True):
    """The record of one epoch, which runs from one fresh start to the next."""

    serial: int = 0  # The highest number in any pattern's name.
    found: dict[str, int] = {}  # Each pattern's fingerprint.
    answers: dict[str, Answer] = {}
    links: dict[str, dict[str, Link]] = {}  # By the younger name, and then by the older.
    reports: dict[str, dict[int, Report]] = {}  # By pattern, and then by shard.
    starts: dict[int, tuple[int, int]] = {}  # Each shard's last start: its generation, and shards.
    asked: dict[str, bool] = {}  # Micro-clusters that people were asked about: answered or not.

    # The fold.

    def apply(self, event: Event) -> None:
        pattern = event.pattern
        if event.type == "started":
            self._start(event.shard, (event.order[0], event.shards or 1))
        elif event.cluster:
            self._ask(event.cluster, event.type == "labelled")
        elif kind_of(pattern) == "pattern" and event.type not in ("asked", "answered"):
            self.serial = max(self.serial, rank(pattern)[0])
            if event.type == "labelled":
                self._answer(pattern, Answer(event.revision or 0, event.label or ""))
            elif event.type in ("merged", "unmerged") and event.into:
                revision = _AUTOMATIC if event.revision is None else event.revision
                self._link(pattern, event.into, Link(revision, event.type == "merged"))
            elif activity := _ACTIVITY.get(event.type):
                mark = event.fingerprint
                if not mark and event.type == "new" and event.centre:
                    mark = fingerprint(event.centre)
                self._report(pattern, mark, event.shard, Report(event.order, activity))

    def update(self, other: Names) -> None:
        """Take in all that another reader has folded."""
        self.serial = max(self.serial, other.serial)
        for shard, start in other.starts.items():
            self._start(shard, start)
        for cluster, answered in other.asked.items():
            self._ask(cluster, answered)
        for pattern, answer in other.answers.items():
            self._answer(pattern, answer)
        for pattern, links in other.links.items():
            for into, link in links.items():
                self._link(pattern, into, link)
        for pattern, reports in other.reports.items():
            for shard, report in reports.items():
                self._report(pattern, other.found[pattern], shard, report)

    def _start(self, shard: int, start: tuple[int, int]) -> None:
        self.starts[shard] = max(start, self.starts.get(shard, start))

    def _ask(self, cluster: str, answered: bool) -> None:
        self.asked[cluster] = answered or self.asked.get(cluster, False)

    def _answer(self, pattern: str, answer: Answer) -> None:
        if answer.revision >= self.answers.get(pattern, answer).revision:
            self.answers[pattern] = answer
            self.__dict__.clear()

    def _link(self, a: str, b: str, link: Link) -> None:
        older, younger = sorted((a, b), key=rank)
        links = self.links.setdefault(younger, {})
        if link.revision >= links.get(older, link).revision:
            links[older] = link
            self.__dict__.clear()

    def _report(self, pattern: str, mark: int, shard: int, report: Report) -> None:
        self.found[pattern] = max(mark, self.found.get(pattern, 0))
        reports = self.reports.setdefault(pattern, {})
        reports[shard] = max(report, reports.get(shard, report))

    # What the facts amount to.

    @cached_property
    def _groups(self) -> dict[str, Group]:
        """The group of each merged name. Merges are tried oldest first, whenever they came."""
        groups: dict[str, Group] = {}
        pairs = [(a, b) for a, links in self.links.items() for b in links if links[b].merged]
        for pair in sorted(pairs, key=lambda pair: (rank(pair[0]), rank(pair[1]), pair)):
            a, b = (groups.get(name) or self._alone(name) for name in pair)
            if a != b and not self._conflict(a, b):
                members = tuple(sorted(a.members + b.members, key=rank))
                groups |= dict.fromkeys(members, Group(members, a.label or b.label))
        return groups

    def _alone(self, name: str) -> Group:
        if kind_of(name) != "pattern":
            return Group((name,), name)
        return Group((name,), answer.label if (answer := self.answers.get(name)) else "")

    def _conflict(self, a: Group, b: Group) -> bool:
        """Groups stay apart if they go by two classes, or hold two names that were unmerged."""
        return bool(a.label and b.label and a.label != b.label) or any(self._unmerged(a, b))

    def _unmerged(self, a: Group, b: Group) -> Iterable[tuple[str, str]]:
        for ours, theirs in ((a, b), (b, a)):
            for name in ours.members:
                for other, link in self.links.get(name, {}).items():
                    if not link.merged and other in theirs.members:
                        yield name, other

    def group(self, name: str) -> Group:
        return self._groups.get(name) or self._alone(name)

    def resolve(self, name: str) -> str:
        """The name that a pattern goes by after all merges."""
        return self.group(name).members[0]

    def label_of(self, name: str) -> str | None:
        """The class that a pattern goes by, if it has one."""
        return self.group(name).label or None

    def members(self, name: str) -> tuple[str, ...]:
        return self.group(name).members

    def state_of(self, name: str) -> Activity:
        """Awake if it is so on any shard, and forgotten only if it is so on all."""
        shards = max(self.starts.values())[1] if self.starts else None
        latest: dict[int, Report] = {}
        for member in self.members(name):
            for shard, report in self.reports.get(member, {}).items():
                outdated = report.order[0] < self.starts.get(shard, (0, 0))[0]
                if not outdated and (shards is None or shard < shards):
                    latest[shard] = max(report, latest.get(shard, report))
        activities = {report.activity for report in latest.values()}
        if "awake" in activities:
            return "awake"
        return "asleep" if "asleep" in activities else "forgotten"

    @property
    def patterns(self) -> list[str]:
        """The oldest pattern of each group, by age."""
        oldest = {self.resolve(name): name for name in sorted(self.found, key=rank, reverse=True)}
        return sorted(oldest.values(), key=rank)

    @property
    def questions(self) -> list[str]:
        """The micro-clusters that people were asked about, and have not labelled."""
        return [cluster for cluster, answered in self.asked.items() if not answered]

    def may_merge(self, a: str, b: str) -> bool:
        ours, theirs = self.group(a), self.group(b)
        return ours != theirs and not self._conflict(ours, theirs)

    # What people may do. Each check returns the names or pairs to record the action for.

    def check_label(self, pattern: str, name: str | None) -> list[str]:
        if pattern in self.asked:
            if not name:
                raise InputError(
                    "a micro-cluster's label cannot be cleared; label it again instead"
                )
            return [pattern]
        root, named = self._live(pattern).members[0], self._named_members(pattern)
        if pattern != root and (kind_of(root) == "known" or set(named) - {pattern}):
            label = self.label_of(pattern)
            raise InputError(
                f"{pattern} was merged into {root}, which goes by {label!r}; "
                f"label {root} to rename them both, or unmerge {pattern} first"
            )
        return sorted({pattern, *named}, key=rank)

    def check_merge(self, pattern: str, into: str) -> list[tuple[str, str]]:
        ours, theirs = self._live(pattern), self._live(into)
        if ours == theirs:
            raise InputError(f"{pattern} and {into} are one pattern already")
        if ours.label and theirs.label and ours.label != theirs.label:
            raise InputError(
                f"{pattern} is {ours.label!r} and {into} is {theirs.label!r}; "
                "take one of the names back first"
            )
        older, younger = sorted((ours.members[0], theirs.members[0]), key=rank)
        return sorted({(younger, older), *self._unmerged(ours, theirs)})

    def check_unmerge(self, pattern: str) -> list[tuple[str, str]]:
        members = self._live(pattern).members
        if len(members) == 1:
            raise InputError(f"{pattern} is not merged with another pattern")
        if pattern == members[0]:
            others = ", ".join(members[1:9])
            raise InputError(f"{pattern} kept its name; unmerge one that joined it: {others}")
        return [(pattern, older) for older in members[: members.index(pattern)]]

    def has_applied(self, pattern: str, revision: int) -> bool:
        """Whether the merge or unmerge with this revision is on record already."""
        links = (self.links.get(name, {}) for name in (pattern, *self.members(pattern)))
        return any(link.revision == revision for each in links for link in each.values())

    def _live(self, pattern: str) -> Group:
        if not MINTED.fullmatch(pattern):
            raise InputError(f"{pattern[:40]!r} is not a pattern's name, such as NP-3")
        is_old = kind_of(pattern) == "pattern" and rank(pattern)[0] <= self.serial
        if pattern not in self.found:
            raise InputError(f"there is no {pattern}" + is_old * ", or it has been forgotten")
        if self.state_of(pattern) == "forgotten":
            raise InputError(f"{pattern} has been forgotten, so no row will get its name again")
        return self.group(pattern)

    def _named_members(self, pattern: str) -> list[str]:
        patterns = (name for name in self.members(pattern) if kind_of(name) == "pattern")
        return [name for name in patterns if self._alone(name).label]

    # A detector keeps its copy of the record small.

    def drop(self, pattern: str) -> None:
        """Remove a pattern and those merged with it."""
        for name in self.members(pattern):
            for facts in (self.found, self.answers, self.links, self.reports):
                facts.pop(name, None)
        self.__dict__.clear()

    def rebased(self, renamed: dict[str, str]) -> Self:
        """This record for use in another deployment, whose every action overrides those here.

        What a detector did by itself has a revision below 0, and keeps it.
        """

        def new(name: str) -> str:
            return renamed.get(name, name)

        names = type(self)(max([self.serial, *(rank(name)[0] for name in renamed.values())]))
        for pattern, mark in self.found.items():
            names._report(new(pattern), mark, 0, Report((0, 0, 0), "awake"))
        for pattern, answer in self.answers.items():
            names._answer(new(pattern), Answer(min(answer.revision, 0), answer.label))
        for pattern, links in self.links.items():
            for into, link in links.items():
                names._link(new(pattern), new(into), Link(min(link.revision, 0), link.merged))
        return names


class History:
    """Every epoch of one deployment. A name that the newest did not inherit is *retired*."""

    def __init__(self, events: Iterable[Event] = ()) -> None:
        self.epochs: dict[int, Names] = {}
        self.generation = -1  # The highest in any event's id.
        for event in events:
            self.apply(event)

    def apply(self, event: Event) -> None:
        if event.epoch not in self.epochs:
            self.epochs[event.epoch] = Names()
        self.epochs[event.epoch].apply(event)
        self.generation = max(self.generation, event.epoch, event.order[0])

    @property
    def current(self) -> Names:
        return self.epochs[max(self.epochs)] if self.epochs else Names()

    @property
    def serial(self) -> int:
        return max((names.serial for names in self.epochs.values()), default=0)

    def is_retired(self, name: str) -> bool:
        def has(names: Names) -> bool:
            return name in names.found or name in names.asked

        return not has(self.current) and any(map(has, self.epochs.values()))

    def check_label(self, pattern: str, name: str | None = None) -> None:
        self._refuse_retired(pattern).check_label(pattern, name)

    def check_merge(self, pattern: str, into: str) -> None:
        self._refuse_retired(pattern, into).check_merge(pattern, into)

    def check_unmerge(self, pattern: str) -> None:
        self._refuse_retired(pattern).check_unmerge(pattern)

    def _refuse_retired(self, *names: str) -> Names:
        for name in filter(self.is_retired, names):
            raise InputError(f"{name} is retired: it was found before the last fresh start")
        return self.current
