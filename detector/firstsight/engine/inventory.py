"""What a model holds, for people and for metrics."""

import html
from collections.abc import Iterator
from typing import NamedTuple

import msgspec
import numpy as np

from firstsight.engine import eviction
from firstsight.engine.engine import Engine
from firstsight.engine.explanation import Describer
from firstsight.events import Contrast
from firstsight.names import Activity, kind_of, rank


class Pattern(msgspec.Struct, frozen=True, kw_only=True):
    """A group of rows that no trained class explains, as the model holds it now."""

    name: str
    label: str | None  # The class that a person has given it.
    state: Activity
    size: int  # The rows that its micro-clusters summarise.
    last_seen: int  # A position in the stream.
    centre: dict[str, float | str]
    nearest_class: str | None = None
    features: tuple[Contrast, ...] = ()
    merged: tuple[str, ...] = ()


class Patterns(list[Pattern]):
    """A list of patterns that prints as a table, in a terminal and in a notebook."""

    def _rows(self) -> Iterator[tuple[str, ...]]:
        yield "pattern", "class", "state", "size", "nearest class", "differs in"
        for p in self:
            differences = ", ".join(map(_difference, p.features[:3]))
            yield p.name, p.label or "", p.state, f"{p.size:,}", p.nearest_class or "", differences

    def __str__(self) -> str:
        rows = list(self._rows())
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join(
            "  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows
        )

    __repr__ = __str__

    def _repr_html_(self) -> str:
        def line(tag: str, row: tuple[str, ...]) -> str:
            return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row) + "</tr>"

        head, *rows = self._rows()
        body = "".join(line("td", row) for row in rows)
        return f"<table><thead>{line('th', head)}</thead><tbody>{body}</tbody></table>"


def _difference(contrast: Contrast) -> str:
    ours, theirs = (
        value if isinstance(value, str) else f"{value:.3g}"
        for value in (contrast.value, contrast.class_value)
    )
    return f"{contrast.feature} {ours} (usually {theirs})"


def describe_patterns(engine: Engine) -> Patterns:
    state, table = engine.state, engine.state.everything()
    origins, describer = state.codebook.legend.origins, Describer(state, engine.space)
    rows: dict[str, list[int]] = {}
    for row, name in enumerate(origins[table["label"]]):
        if kind_of(name) == "pattern":
            rows.setdefault(name, []).append(row)
    patterns, asleep = Patterns(), set(state.codebook.asleep)
    for name in sorted(rows, key=rank):
        clusters = table.take(np.array(rows[name]))
        pattern = Pattern(
            name=name,
            label=state.names.label_of(name),
            state="asleep" if name in asleep else "awake",
            size=round(clusters["count"].sum()),
            last_seen=int(clusters["last_seen"].max()),
            merged=state.names.members(name)[1:],
            **describer.pattern(clusters, own=clusters["label"][0]),
        )
        patterns.append(pattern)
    return patterns


class Census(NamedTuple):
    patterns_awake: int
    patterns_asleep: int
    clusters_awake: int
    clusters_asleep: int
    unknowns_held: int
    drift: dict[str, float]  # How far each trained class has moved. At 1 it is reported.


def census(engine: Engine) -> Census:
    state = engine.state
    patterns = {name for name in state.codebook.legend.origins if kind_of(name) == "pattern"}
    asleep = len(patterns.intersection(state.codebook.asleep))
    in_use = int(eviction.in_use(state, engine.algorithm.schedule).sum())
    clusters = len(state.clusters) + len(state.sleepers)
    drift = dict(zip(state.codebook.classes, engine.algorithm.drift(state).tolist(), strict=False))
    return Census(
        len(patterns) - asleep, asleep, in_use, clusters - in_use, len(state.memory), drift
    )
