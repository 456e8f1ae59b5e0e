"""Every pattern that the fleet has found, as it stands after merges and labels."""

from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from itertools import islice
from typing import Literal, NamedTuple

import msgspec
from firstsight import Contrast, Event
from firstsight.names import History, kind_of, rank

from firstsight_worker.control.places import Place
from firstsight_worker.control.spans import seconds
from firstsight_worker.runtime.tally import Sighting

State = Literal["awake", "asleep", "forgotten", "retired"]
Centre = dict[str, float | str]

_LISTED_ROWS, _KEPT_ROWS = 5, 100
_KEPT_EVENTS = 30
# When the shards change, each says these again.
_ANNOUNCED = ("new", "inherited", "labelled", "merged", "unmerged")
_NULL = msgspec.Raw(b"null")


class Pattern(msgspec.Struct, kw_only=True, gc=False):
    """A pattern, with those that were merged into it."""

    pattern: str
    label: str | None = msgspec.field(default=None, name="class")
    state: State = "awake"
    size: int = 0  # The unknowns that founded it, and the rows that it has been given since.
    first_seen: datetime | None = None
    last_seen: datetime | None = None
    nearest_class: str | None = None
    features: tuple[Contrast, ...] = ()
    centre: msgspec.Raw = _NULL  # Left as JSON, since there may be thousands of wide ones.
    rows: tuple[str, ...] = ()  # A few of those that founded it.
    partition: int | None = None
    offsets: tuple[int, ...] = ()  # The same, on `partition` alone.
    merged: list[str] = []

    @property
    def in_use(self) -> bool:
        return self.state in ("awake", "asleep")

    @property
    def members(self) -> list[str]:
        return [self.pattern, *self.merged]


class Question(msgspec.Struct, kw_only=True):
    """A row that the detector would like labelled or, from MINAS-AL, a micro-cluster."""

    subject: str  # What `firstsight label` calls it.
    pattern: str | None  # What a micro-cluster is called for now.
    asked: datetime
    rows: tuple[str, ...]
    cluster: str | None = None
    size: int | None = None
    centre: Centre | None = None
    partition: int
    offsets: tuple[int, ...] = ()


class TimedEvent(NamedTuple):
    """An event without its bulk. `named` is the name that its pattern had just before."""

    time: float
    event: Event
    named: str


class _Origin(NamedTuple):
    pattern: Pattern
    rows: bytes
    epoch: int  # Of the model whose classes it is compared with.


class Catalogue:
    def __init__(self) -> None:
        self.history = History()
        self._origins: dict[str, _Origin] = {}
        self._lives: dict[str, deque[TimedEvent]] = defaultdict(lambda: deque(maxlen=_KEPT_EVENTS))
        self._announced: set[tuple[object, ...]] = set()
        self._founders: dict[str, Sighting] = {}
        self._sightings: list[tuple[str, Sighting]] = []
        self._questions: dict[str, tuple[int, Question]] = {}
        self._drifts: dict[str, TimedEvent] = {}
        self._patterns: dict[str, Pattern] | None = None

    def apply(self, event: Event, timestamp: int) -> None:
        """Take in the next event of the patterns topic."""
        name, self._patterns = event.pattern, None
        before = self.history.current.answers.get(name)
        self.history.apply(event)
        brief = msgspec.structs.replace(event, summary=b"", centre=None, rows=(), offsets=())
        timed = TimedEvent(seconds(timestamp), brief, before.label if before else "")
        if event.cluster or event.type in ("asked", "answered"):
            self._note_question(event, timestamp)
        elif event.type == "drifted":
            self._drifts[name] = timed
        elif kind_of(name) == "pattern" and event.type != "adopted":
            self._note_life(timed, event, timestamp)

    def count(self, shards: Iterable[Mapping[str, Sighting]]) -> None:
        """Bring sizes and times up to date with what each shard has decided."""
        sightings = [item for shard in shards for item in shard.items()]
        if sightings != self._sightings:
            self._sightings, self._patterns = sightings, None

    def patterns(self) -> list[Pattern]:
        """Those in use come first and, of those, the unnamed. Then the largest."""
        distinct = (each for name, each in self._by_name().items() if each.pattern == name)
        return sorted(distinct, key=lambda p: (not p.in_use, p.label is not None, -p.size))

    def find(self, name: str) -> Pattern | None:
        """The pattern of that name, or the one that it was merged into."""
        return self._by_name().get(name)

    def founding_rows(self, pattern: Pattern) -> list[Place]:
        origins = filter(None, map(self._origins.get, pattern.members))
        rows = (row for origin in origins for row in msgspec.json.decode(origin.rows))
        return _places(islice(rows, _KEPT_ROWS))

    def life(self, pattern: Pattern) -> list[TimedEvent]:
        """The latest events of a pattern, the newest first."""
        once = {h.event.id: h for name in pattern.members for h in self._lives.get(name, ())}
        return sorted(once.values(), key=lambda each: (each.time, each.event.revision or 0))[::-1]

    def questions(self) -> list[Question]:
        """The open ones, the newest first."""
        epoch = self._epoch()
        return [question for asked, question in self._questions.values() if asked == epoch][::-1]

    def drifts(self) -> list[TimedEvent]:
        """The latest report on each class that has drifted, the newest first."""
        current = (each for each in self._drifts.values() if each.event.epoch == self._epoch())
        return sorted(current, key=lambda each: -each.time)

    def _epoch(self) -> int:
        return max(self.history.epochs, default=0)

    def _note_life(self, timed: TimedEvent, event: Event, timestamp: int) -> None:
        name = event.pattern
        if event.type in _ANNOUNCED and (event.type != "labelled" or event.revision):
            type = "new" if event.type == "inherited" else event.type
            key = event.epoch, type, name, event.into, event.label, event.revision
            if key in self._announced:
                return
            self._announced.add(key)
        for each in filter(None, (name, event.into)):
            self._lives[each].append(timed)
        if event.type in ("new", "inherited"):
            if not (origin := self._origins.get(name)):
                self._origins[name] = _origin(event)
            elif event.centre and event.epoch > origin.epoch:
                self._origins[name] = _described_again(origin, event)
        if event.size:
            seen = self._founders.get(name) or Sighting(0, timestamp, 0)
            rows = event.size if event.type == "inherited" else event.size + seen.rows
            self._founders[name] = Sighting(rows, seen.first, timestamp)

    def _note_question(self, event: Event, timestamp: int) -> None:
        rows = _listed(event)
        subject = event.cluster or "".join(rows[:1])
        self._questions.pop(subject, None)
        if subject and event.type in ("asked", "label_requested"):
            question = Question(
                subject=subject,
                pattern=event.pattern or None,
                asked=_datetime(timestamp),
                rows=rows,
                cluster=event.cluster,
                size=event.size,
                centre=event.centre,
                partition=event.partition,
                offsets=event.offsets[:_LISTED_ROWS],
            )
            self._questions[subject] = event.epoch, question

    def _by_name(self) -> dict[str, Pattern]:
        if self._patterns is None:
            self._patterns = found = {}
            for epoch, names in sorted(self.history.epochs.items()):
                groups: dict[str, Pattern] = {}
                for name in sorted(names.found, key=rank):
                    if group := groups.get(root := names.resolve(name)):
                        group.merged.append(name)
                    else:
                        origin = self._origins.get(name)
                        groups[root] = group = msgspec.structs.replace(
                            origin.pattern if origin else Pattern(pattern=name),
                            label=names.label_of(name),
                            state=names.state_of(name) if epoch == self._epoch() else "retired",
                            merged=[],
                        )
                    found[name] = group
            for name, sighting in (*self._founders.items(), *self._sightings):
                if group := found.get(name):
                    first, last = _datetime(sighting.first), _datetime(sighting.last)
                    group.size += sighting.rows
                    group.first_seen = min(first, group.first_seen or first)
                    group.last_seen = max(last, group.last_seen or last)
        return self._patterns


def _origin(event: Event) -> _Origin:
    pattern = Pattern(
        pattern=event.pattern,
        nearest_class=event.nearest_class,
        features=event.features,
        centre=msgspec.Raw(msgspec.json.encode(event.centre)),
        rows=_listed(event),
        partition=event.partition,
        offsets=event.offsets[:_LISTED_ROWS],
    )
    return _Origin(pattern, msgspec.json.encode(_rows(event)), event.epoch)


def _described_again(origin: _Origin, event: Event) -> _Origin:
    """A new model may have other classes and features. The founding rows stay."""
    old = origin.pattern
    rows = {"rows": old.rows, "partition": old.partition, "offsets": old.offsets}
    return _Origin(
        msgspec.structs.replace(_origin(event).pattern, **rows), origin.rows, event.epoch
    )


def _rows(event: Event) -> Sequence[tuple[int, ...]]:
    """An event of format 1 has only offsets."""
    return event.rows[:_KEPT_ROWS] or [(event.partition, at) for at in event.offsets[:_KEPT_ROWS]]


def _places(rows: Iterable[Sequence[int]]) -> list[Place]:
    return [Place(*row) for row in rows if len(row) in (2, 3)]


def _listed(event: Event) -> tuple[str, ...]:
    return tuple(map(str, _places(_rows(event)[:_LISTED_ROWS])))


def _datetime(timestamp: int) -> datetime:
    return datetime.fromtimestamp(seconds(timestamp), UTC)
