"""Print the tables of docs/adaptive.md.

    python -m benchmarks.adaptive                 # every table, in about half an hour
    python -m benchmarks.adaptive results taught --seeds 1

All but `stationary`, `series`, `runs` and `endurance` need the public streams.
"""

import argparse
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from firstsight import Adaptive
from firstsight.algorithms.adaptive import groups
from firstsight_worker.offline.evaluation import Teaching

from benchmarks.adaptive import peers
from benchmarks.adaptive.streams import (
    SERIES,
    SHAPES,
    Stream,
    dirtied,
    false_patterns,
    in_runs,
    read,
    score,
)
from benchmarks.quality import print_row

Streams = dict[str, Stream]

TEACHING = Teaching(every=100, delay=200)
# The streams whose trained classes are drawn as in training, so that a flag on one is false.
UNDRIFTED = ("beans", "fashion", "frogs", "intents", "nsl-kdd", "pendigits")


def _join_regardless_of_age(*arguments: np.ndarray, join: Any = groups.join) -> Any:
    *rest, sizes, _ = arguments
    return join(*rest, sizes, sizes.copy())


# Each part of the method, and what switches it off.
ABLATIONS: dict[str, dict[str, object]] = {
    "Nothing": {},
    "Compression of heavy tails": {"scaling._LONG_TAIL": 1e30},
    "Damping": {"scaling.DAMPING": 1e9},
    "Leading directions first": {"scaling._LEAD": 1},
    "Following rows": {"training.PACE": 0},
    "Near copies as one node": {"graph.NEAR_COPY": 0.0},
    "A class's core as old ground": {"training.INSIDE": 0},
    "When communities began": {"groups.join": _join_regardless_of_age},
    "The tests against noise": {"noise.Noise.sound": lambda *given: given[3]["count"] >= 3},
    "Joining a nearby label": {"affinity.MARGIN": 1e9},
}


def print_header(*titles: str) -> None:
    print()
    print_row(titles)
    print_row(["---", *["--:"] * (len(titles) - 1)])


def print_by_stream(streams: Streams, measure: Callable[[Stream], Iterable[float]]) -> None:
    rows = []
    for name, stream in streams.items():
        rows.append(list(measure(stream)))
        print_row([name, *(f"{value:.{0 if value > 1 else 3}f}" for value in rows[-1])])
    print_row(["**mean**", *(f"{v:.{0 if v > 1 else 3}f}" for v in np.mean(rows, axis=0))])


def results(streams: Streams, seeds: int) -> None:
    print_header("Stream", "Strict F1", "Kept", "Hidden", "Named F1", "Patterns")
    keys = "strict_f1", "kept", "hidden", "named_f1", "patterns"
    print_by_stream(streams, lambda stream: map(score(stream, seeds).__getitem__, keys))


def unknown(streams: Streams, seeds: int) -> None:
    def measure(stream: Stream) -> list[float]:
        is_old = np.isin(stream.truth, stream.classes)
        is_new = ~is_old & (stream.truth != "")
        ours = np.array(
            [stream.fit(seed).engine.judge(stream.X).codes == 0 for seed in range(seeds)]
        )
        both = ours.mean(axis=0), peers.beyond_nearest_neighbour(stream)
        return [flagged[rows].mean() for flagged in both for rows in (is_new, is_old)]

    print_header("Stream", "New rows flagged", "False alarms", "Nearest neighbour", "False alarms")
    print_by_stream({name: streams[name] for name in UNDRIFTED if name in streams}, measure)


def dirty(streams: Streams, seeds: int) -> None:
    def measure(stream: Stream) -> list[float]:
        return [score(s, seeds)["strict_f1"] for s in (stream, *dict(dirtied(stream)).values())]

    print_header("Stream", "Clean", *dict(dirtied(next(iter(streams.values())))))
    print_by_stream(streams, measure)


def taught(streams: Streams, seeds: int) -> None:
    ways = (TEACHING, 0), (TEACHING._replace(asks=True), 0), (TEACHING, 0.05)
    print_header("Stream", "Every 100th row", "Rows that it asks for", "Every 100th, 5% wrong")
    print_by_stream(streams, lambda stream: (score(stream, seeds, *w)["plain_f1"] for w in ways))


def forest(streams: Streams, seeds: int) -> None:
    print_header("Stream", "River's forest, every 100th row")
    print_by_stream(streams, lambda stream: [peers.forest_f1(stream, TEACHING)])


def ablation(streams: Streams, seeds: int) -> None:
    print_header("Without", "Strict F1", "Kept", "Hidden", "Stream that loses most")
    whole: dict[str, float] = {}
    for title, constants in ABLATIONS.items():
        with ExitStack() as stack:
            for name, value in constants.items():
                stack.enter_context(patch(f"firstsight.algorithms.adaptive.{name}", value))
            runs = {name: score(stream, seeds) for name, stream in streams.items()}
        whole = whole or {name: run["strict_f1"] for name, run in runs.items()}
        change, worst = min((runs[name]["strict_f1"] - whole[name], name) for name in streams)
        means = (
            np.mean([r[key] for r in runs.values()]) for key in ("strict_f1", "kept", "hidden")
        )
        print_row(
            [title, *(f"{m:.3f}" for m in means), f"{worst}, {change:+.2f}" if change else ""]
        )


def stationary() -> None:
    widths = (2, 20, 200)
    print_header("Three classes, each", *(f"{width} features" for width in widths))
    for shape in SHAPES:
        found = [false_patterns(shape, width, 1_000_000) for width in widths]
        print_row([shape, *(f"{patterns} ({unknown:.1%})" for patterns, unknown in found)])


def print_by_width(
    title: str, widths: tuple[int, ...], draws: dict[str, Callable[..., tuple[np.ndarray, ...]]]
) -> None:
    """The patterns, and the share of rows not called by their class, after 3,000 of training."""
    print_header(title, *(f"{width} features" for width in widths))
    for name, draw in draws.items():
        cells = []
        for width in widths:
            X, y = draw(np.random.default_rng(width), (203_000, width))
            result = Adaptive().fit(X[:3000], y[:3000]).process(X[3000:])
            patterns = sum(event.type == "new" for event in result.events)
            cells.append(f"{patterns} ({np.mean(result.labels != y[3000:]):.1%})")
        print_row([name, *cells])


def series() -> None:
    def one_class(name: str, rng: np.random.Generator, size: tuple[int, int]) -> Any:
        return SERIES[name](rng, size), np.zeros(size[0], int)

    print_by_width("One class", (3, 10, 30), {name: partial(one_class, name) for name in SERIES})


def runs() -> None:
    draws = {f"{length} rows": partial(in_runs, length=length) for length in (4, 15, 40)}
    print_by_width("Three classes, in runs of about", (4, 10, 30), draws)


def endurance() -> None:
    """Five classes wander in 10 dimensions among 10% noise. One is replaced every 5,000 rows."""
    print_header(
        "Million rows", "CPU µs a row", "Micro-clusters", "Snapshot, kB", "Patterns so far"
    )
    rng = np.random.default_rng(0)
    centres, y = rng.uniform(-30, 30, (5, 10)), rng.integers(5, size=2000)
    model, patterns = Adaptive().fit(centres[y] + rng.normal(size=(2000, 10)), y), 0
    for million in range(1, 11):
        seconds = 0.0
        for _ in range(200):
            centres[rng.integers(5)] = rng.uniform(-30, 30, 10)
            steps, y = rng.normal(0, 0.5, centres.shape), rng.integers(5, size=5000)
            X = centres[y] + steps[y] * np.linspace(0, 1, len(y))[:, np.newaxis]
            X += rng.normal(size=X.shape)
            X[::10], centres = rng.uniform(-40, 40, X[::10].shape), centres + steps
            began = time.process_time()
            patterns += sum(event.type == "new" for event in model.process(X).events)
            seconds += time.process_time() - began
        sizes = len(model.engine.state.clusters), len(model.to_bytes()) // 1000, patterns
        print_row([str(million), f"{seconds:.2f}", *map(str, sizes)])


def main() -> None:
    on_streams = {t.__name__: t for t in (results, unknown, dirty, taught, forest, ablation)}
    generating = {table.__name__: table for table in (stationary, series, runs, endurance)}
    tables = [*on_streams, *generating]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=", ".join(tables))
    parser.add_argument("--shared", type=Path, default="../shared", help="the folder of streams/")
    parser.add_argument("--seeds", type=int, default=3, help="average over seeds 0 to SEEDS - 1")
    args = parser.parse_args()
    if not set(args.tables) <= set(tables):
        parser.error(f"the tables are {', '.join(tables)}")

    folders = sorted(path.parent for path in args.shared.glob("streams/*/train.csv.gz"))
    streams: Streams = {}
    for table in args.tables or tables:
        if table in generating:
            generating[table]()
        elif folders:
            streams = streams or {folder.name: read(folder) for folder in folders}
            on_streams[table](streams, args.seeds)
        else:
            print(f"Skipped {table}: no streams in {args.shared}; name their folder with --shared.")


if __name__ == "__main__":
    main()
