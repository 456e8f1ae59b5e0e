"""Patterns, rows and questions as a terminal shows them."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

import msgspec
from firstsight import Contrast, Event
from typer import echo, style

from firstsight_worker.control.catalogue import Pattern, Question, TimedEvent
from firstsight_worker.control.reasons import Reason
from firstsight_worker.control.sample import Example, PatternSample
from firstsight_worker.display.wording import (
    as_sent,
    counted,
    differences,
    moment,
    number,
    short,
    told_apart,
)
from firstsight_worker.terminal import plain

_MAX_FIELDS = 12  # A message with more is shown without the features that do not tell.
_MAX_QUESTIONS = 10


def print_patterns(patterns: Sequence[Pattern], questions: Sequence[Question]) -> None:
    blocks = [
        _entry(
            pattern, {"differs in": differences(pattern.features), "rows": " ".join(pattern.rows)}
        )
        for pattern in patterns
    ] or ["No patterns yet.\n"]
    if questions:
        lines = [_question(question) for question in questions[:_MAX_QUESTIONS]]
        lines += [f"and {len(questions) - len(lines):,} more"] * (len(questions) > len(lines))
        blocks.append(_block(counted(len(questions), "open question"), lines))
    _print(*blocks)


def print_sample(pattern: Pattern, sample: PatternSample) -> None:
    keys = ", ".join(f"{key} ({rows} of {sample.sampled})" for key, rows in sample.keys.items())
    telling = [each.feature for each in pattern.features]
    if sample.examples:
        lines = [f"{each.row}  {_message(each, telling)}" for each in sample.examples]
        rows = _block("Its most typical messages", lines)
    else:
        centre = (msgspec.json.decode(pattern.centre) or {}).items()
        title = "Its messages have aged out of the input topic, and this is what the model kept"
        rows = _block(title, [f"{name} {number(value)}" for name, value in centre])
    apart = _contrasts(f"What sets it apart from {pattern.nearest_class}", pattern.features)
    _print(_entry(pattern, {"keys": keys}), apart, rows)


def print_reason(reason: Reason) -> None:
    other = reason.nearest not in (None, reason.label, reason.label_now)
    nearest = [f"It is nearest to {reason.nearest}."] * other
    telling, example = [each.feature for each in reason.features], reason.example
    message = _message(example, telling) if example else "It has aged out of the input topic."
    _print(
        _block(f"Row {reason.row}", [reason.summary, *filter(None, [reason.change]), *nearest]),
        _contrasts(f"How it differs from {reason.nearest}", reason.features),
        _block("The message", [message]),
    )


def life_in_words(pattern: Pattern, life: Sequence[TimedEvent]) -> list[tuple[str, float]]:
    """Each event in words, and its time. Of a run that read the same, the first is kept."""
    lines: list[tuple[str, float]] = []
    for time, event, _ in life:
        text = _in_words(event, event.pattern if pattern.merged else "It")
        if text and (not lines or lines[-1][0] != text):
            lines.append((text, time))
    return lines


def _in_words(event: Event, subject: str) -> str | None:
    match event.type:
        case "new":
            return f"{subject} was found among {counted(event.size or 0, 'unknown')}"
        case "labelled":
            return (
                f"{subject} was named {event.label}" if event.label else f"{subject} lost its name"
            )
        case "merged":
            return f"{event.pattern} was merged into {event.into}"
        case "unmerged":
            return f"{event.pattern} was unmerged from {event.into}"
    verbs = {
        "extended": "grew",
        "recurred": "came back",
        "slept": "went quiet",
        "forgotten": "was forgotten",
        "inherited": "came with the model",
    }
    return f"{subject} {verbs[event.type]}" if event.type in verbs else None


def _entry(pattern: Pattern, more: Mapping[str, str]) -> str:
    seen = filter(None, (pattern.first_seen, pattern.last_seen))
    details = {
        "seen": " to ".join(dict.fromkeys(map(_time, seen))),
        "nearest class": pattern.nearest_class,
        **more,
        "merged with": ", ".join(pattern.merged),
    }
    title = pattern.pattern + (f" = {pattern.label}" if pattern.label else "")
    lines = [f"{name:<14} {value}" for name, value in details.items() if value]
    return _block(title, lines, f"  {counted(pattern.size, 'row')}, {pattern.state}")


def _question(question: Question) -> str:
    if not question.cluster:
        return f"{question.subject:<14} asked {_time(question.asked)}"
    centre = [f"{name} {number(value)}" for name, value in (question.centre or {}).items()]
    about = f"{counted(question.size or 0, 'row')}, now called {question.pattern}"
    return (
        f"{question.subject:<14} {about}: {', '.join(centre[:8])}; rows {' '.join(question.rows)}"
    )


def _contrasts(title: str, features: Sequence[Contrast]) -> str | None:
    width, lines = max((len(each.feature) for each in features), default=0), []
    for each in features:
        ours, theirs = told_apart(each.value, each.class_value)
        line = f"{each.feature:<{width}}  {ours:>8}  against {theirs}"
        if each.class_low is not None and each.class_high is not None:
            line += " (90% of its rows: {} to {})".format(
                *told_apart(each.class_low, each.class_high)
            )
        lines.append(line)
    return _block(title, lines) if lines else None


def _message(example: Example, telling: Sequence[str]) -> str:
    fields: dict[str, Any] = example.message
    if max(len(fields), len(example.features)) > _MAX_FIELDS:
        shown = {name: example.features[name] for name in telling[:3] if name in example.features}
        return f"{short(as_sent(example.other | shown), 2000)[:-1]}, …}}"
    return short(as_sent(fields), 2000)


def _block(title: str, lines: Sequence[str], aside: str = "") -> str:
    body = "".join(f"\n  {plain(line)}" for line in lines)
    return f"{style(plain(title), bold=True)}{aside}{body}\n"


def _print(*blocks: str | None) -> None:
    """Rich would take seconds over thousands of patterns. Off a terminal, `echo` drops styles."""
    echo("\n".join(filter(None, blocks)), nl=False)


def _time(when: datetime) -> str:
    return moment(when.timestamp())
