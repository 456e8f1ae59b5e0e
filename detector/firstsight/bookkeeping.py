"""Columns that tell rows apart instead of describing them: ids, times and counters.

Later rows never repeat such a column's values, so as a feature it would make them all novel. The
values decide. A name only settles what they leave open, since a measurement rises from row to row
too if the file is sorted by it.
"""

import re
from collections.abc import Mapping

import numpy as np

from firstsight.columns import Column, Text, name_words
from firstsight.numeric.kernel import Floats

TIMES = "it holds times"
_PLACE = "it says where a row was logged, like a partition"
FEW_ROWS = 30  # Fewer rows than this can all differ, or count upwards, by chance.
_MANY_ROWS = 200  # No measurement rises at a steady pace for this long.

_ID_NAME = re.compile(r"(.* )?(id|uuid|guid)|index|idx|row ?(id|no|num|number)?|unnamed 0")
_PLACE_NAME = re.compile(r"(kafka )?(partition|shard)")
_PERIODS = ("year", "month", "week", "day")
_CLOCK_NAME = re.compile(
    r"(.* )?(time|timestamp|ts|t|date|day|datetime|epoch|at|elapsed|uptime|offset|seq|sequence|lsn)"
    r"( (no|num|number|[mun]?s))?"
)
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_WRITTEN_TIME = re.compile(
    r"(\d{4}[-/](\d\d?[-/]\d\d?|w?\d\d)|\d\d?[-/.]\d\d?[-/.](\d{4}|\d\d)|\d{8}T\d{4,6}Z?"
    rf"|\d\d?[-/ ]{_MONTH}[-/ ]\d{{2,4}}|{_MONTH} \d\d?, \d{{4}})([ T:].*)?"
    r"|(.{0,20} )?[012]?\d:[0-5]\d(:[0-5]\d([.,]\d+)?)?( .{1,12}|Z)?",
    re.I,
)
# From 2000 to 2040, as each count of seconds or of their parts has it: Unix's, Windows' and .NET's.
_EPOCHS = [(0, 10**digits) for digits in (0, 3, 6, 9)]
_EPOCHS += [(11_644_473_600, 10**7), (62_135_596_800, 10**7)]
_SECONDS = (946_684_800, 2_208_988_800)
# The same years in days, counted from 1970, as spreadsheets count, and as astronomers do.
_DAYS = [(10_957 + start, 25_567 + start) for start in (0, 25_569, 2_440_587)]


def reasons(columns: Mapping[str, Column]) -> dict[str, str]:
    """Why each such column is no feature."""
    found = {
        name: _of_text(name, column) if isinstance(column, Text) else _of_numbers(name, column)
        for name, column in columns.items()
    }
    return _interleaved(columns) | {name: reason for name, reason in found.items() if reason}


def _of_text(name: str, column: Text) -> str | None:
    if not any(column.words):
        return "it has no values"
    if column.declared:
        return None
    if all(_WRITTEN_TIME.fullmatch(word) for word in column.words if word):
        return TIMES
    counts = np.bincount(column.codes)
    # The share of rows whose value is rare foretells the share of later rows whose value is new.
    rare = counts[counts <= 2]
    if len(rare) >= FEW_ROWS / 3 and len(column) >= FEW_ROWS and rare.sum() >= len(column) / 10:
        return f"it has few rows for each of its {len(counts):,} values, like an id or encoded text"
    if len(counts) > 0.9 * len(column) and _ID_NAME.fullmatch(name_words(name)):
        return "nearly every row has its own value, like an id"
    return None


def _of_numbers(name: str, column: Floats) -> str | None:
    values = column[np.abs(column) < 1e300]
    if not len(values):
        return "it has no values"
    words, whole = name_words(name), bool((values == np.rint(values)).all())
    if whole and _ID_NAME.fullmatch(words):
        return "it is named like an id"
    if whole and _PLACE_NAME.fullmatch(words):
        return _PLACE
    steps = np.diff(values)
    if whole and words in _PERIODS and len(values) >= FEW_ROWS and (steps >= 0).all():
        return TIMES
    if (steps < 0).sum() > (steps > 0).sum():  # The newest row may come first.
        values, steps = values[::-1], -steps[::-1]
    # A few steps back are late rows, or the seams of joined files.
    rises = len(values) >= FEW_ROWS and (steps < 0).sum() < 0.1 * (steps > 0).sum()
    named = _CLOCK_NAME.fullmatch(words)
    if _is_calendar(values, whole, bool(rises or named)):
        return TIMES
    if whole and (_never_repeats(values) or (rises and _ticks(steps))):
        return "it counts the rows"
    if not rises:
        return None
    steady, linear = _is_steady(steps), _is_linear(values)
    if named and (steps > 0).mean() > 0.1 and (steady or linear or not named[1]):
        return "it holds times or offsets"
    far_from_zero = whole and values.min() > 10 * np.ptp(values) and (steps > 0).all()
    # A cycle repeats its values. Fractions are more often measured, so they must rise for longer.
    lasting = len(np.unique(values)) >= max(_MANY_ROWS * (1 if whole else 5), len(values) / 2)
    if (steady and lasting) or (far_from_zero and (steady or linear)):
        return "it rises with the row number, like a clock or an offset"
    return None


def _is_calendar(values: Floats, whole: bool, likely: bool) -> bool:
    """Whether numbers are dates or moments. `likely` says that their name or order suggests so."""
    if values.max() < _DAYS[0][0]:
        return False
    values = values[values > 0]  # 0 and -1 stand for "never".
    low, high = float(values.min()), float(values.max())
    for start, unit in _EPOCHS:
        first, last = low / unit - start, high / unit - start
        if _SECONDS[0] <= first and last <= _SECONDS[1]:
            is_size = not (values % 2**20).any() or not (values % (unit * 10**6)).any()
            return likely or (last - first < 400 * 86_400 and not is_size)
    if any(first <= low and high <= last for first, last in _DAYS):
        return likely and high - low < 400
    if not whole or (digits := len(str(int(high)))) not in (6, 8, 10, 12, 14, 17):
        return False
    # As in 20240131. Six digits are 202401, or 240131 if there is other reason to think so.
    date = values // 10 ** (digits - 8) if digits > 6 else values * 100 + 1
    if digits == 6 and likely and low > 210_000:
        date = values + 20_000_000
    year, month, day = date // 10_000, date // 100 % 100, date % 100
    valid = (abs(year - 2010) <= 30) & (abs(month - 6.5) < 6) & (abs(day - 16) <= 15)
    return bool(valid.all())


def _never_repeats(values: Floats) -> bool:
    """Whether whole numbers, in any order, lie so close that measurements would have coincided."""
    if len(values) < FEW_ROWS or np.ptp(values) < 0.9 * len(values):
        return False
    gaps = np.diff(np.sort(values))
    expected = len(values) / (2 * max(float(np.median(gaps)), 1))
    return bool(expected >= FEW_ROWS / 2 and (gaps == 0).sum() < expected / 20)


def _ticks(steps: Floats) -> bool:
    """Whether values rise by the same step, at every row or at every so many."""
    changes = np.flatnonzero(steps)
    return (
        len(changes) >= FEW_ROWS / 3 and not np.ptp(steps[changes]) and not np.ptp(np.diff(changes))
    )


def _is_steady(steps: Floats) -> bool:
    """Whether steps are alike. In sorted measurements, a sixth are under a quarter of the usual."""
    return bool((steps <= np.median(steps) / 4).mean() < 0.04)


def _is_linear(values: Floats) -> bool:
    """Whether values keep to a line. Sorted measurements thin out at the ends instead."""
    line = np.linspace(values[0], values[-1], len(values))
    return bool(np.abs(values - line).max() < np.ptp(values) / 10)


def _interleaved(columns: Mapping[str, Column]) -> dict[str, str]:
    """Counters that run apart for each value of another column, as offsets do by partition."""
    rows = 2 * _MANY_ROWS
    heads = {n: c.codes[:rows] if isinstance(c, Text) else c[:rows] for n, c in columns.items()}
    sizes = {name: len(np.unique(head)) for name, head in heads.items()}
    names = [
        name
        for name, head in heads.items()
        if head.dtype.kind == "f" and sizes[name] >= FEW_ROWS / 3 and (head == np.rint(head)).all()
    ]
    found: dict[str, str] = {}
    table = np.array([heads[name] for name in names]).clip(-1e300, 1e300)
    mingled = (np.diff(table) < 0).mean(axis=1) > 0.1 if names else False
    for group, head in heads.items() if np.any(mingled) else ():
        if 1 < sizes[group] <= len(head) - FEW_ROWS and sizes[group] <= len(head) / 4:
            order = np.argsort(head, kind="stable")
            steps = np.diff(table[:, order])[:, np.diff(head[order]) == 0]
            counts = (steps > 0).all(axis=1) & ((steps <= 3).mean(axis=1) > 0.8)
            for at in np.flatnonzero(counts & mingled):
                found[names[at]] = f"it counts the rows of each {group!r}"
                if head.dtype.kind == "f":
                    found[group] = _PLACE
    return found
