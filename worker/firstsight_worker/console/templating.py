"""What the templates may call. All else that they print is escaped."""

import re
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

from firstsight.names import MINTED
from jinja2 import Environment
from markupsafe import Markup, escape

from firstsight_worker.console import drawing
from firstsight_worker.control.sample import Example
from firstsight_worker.display import charts, parts, wording
from firstsight_worker.display.markup import html
from firstsight_worker.terminal import plain

_MAX_TEXTS, _MAX_OTHERS = 2, 3


class Layout(NamedTuple):
    """The columns of a table of messages."""

    texts: list[str]
    features: list[str]
    others: list[str]
    keyed: bool


def lay_out(examples: Sequence[Example], features: Iterable[str] = ()) -> Layout:
    """Where messages have text, it says more than their features do, and takes their room."""
    texts = list(dict.fromkeys(name for each in examples for name in each.texts))[:_MAX_TEXTS]
    names = dict.fromkeys(name for each in examples for name in each.other if name not in texts)
    keyed = any(each.key is not None for each in examples)
    return Layout(texts, [] if texts else list(features), list(names)[:_MAX_OTHERS], keyed)


def configure(environment: Environment) -> None:
    environment.finalize = _printable
    environment.trim_blocks = environment.lstrip_blocks = True
    environment.tests["pattern_name"] = lambda name: bool(MINTED.fullmatch(name or ""))
    environment.filters |= {
        "ago": lambda moment: wording.ago(time.time() - _unix(moment)),
        "as_sent": wording.as_sent,
        "exact": escape,  # For a value that a form sends back, which must not be spelled out.
        "moment": lambda moment: wording.moment(_unix(moment)),
        "number": wording.number,
        "sentence": wording.sentence,
        "share": wording.share,
        "short": wording.short,
        "thousands": "{:,}".format,
        "with_code": _with_code,
        "without": _without,
    }
    environment.globals |= {
        "OURS": drawing.OURS,
        "THEIRS": drawing.THEIRS,
        "arrow": wording.arrow,
        "chip": parts.chip,
        "contrast": parts.contrast,
        "counted": wording.counted,
        "hatches": charts.hatches,
        "lay_out": lay_out,
        "told_apart": wording.told_apart,
    }


def _printable(value: object) -> object:
    """An element was built from text that is already escaped. In other text, controls show."""
    if isinstance(value, Element):
        return Markup(html(value))
    return plain(value) if type(value) is str else value


def _unix(moment: datetime | float) -> float:
    return moment.timestamp() if isinstance(moment, datetime) else moment


def _with_code(text: str) -> Markup:
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def _without(values: Mapping[str, Any], names: Collection[str]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if name not in names}
