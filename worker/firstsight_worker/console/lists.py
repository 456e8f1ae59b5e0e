"""The lists that several pages need, as they stand during one request."""

from firstsight.names import kind_of
from flask import current_app, g

from firstsight_worker.console.watch import Watch
from firstsight_worker.control.catalogue import Pattern, Question
from firstsight_worker.control.reasons import Reason

_CHOICES = 9  # One for each digit.


def watch() -> Watch:
    found: Watch = current_app.extensions["watch"]
    return found


def patterns() -> list[Pattern]:
    if "patterns" not in g:
        with watch().fleet.catalogued() as catalogue:
            g.patterns = catalogue.patterns()
    found: list[Pattern] = g.patterns
    return found


def unnamed() -> list[Pattern]:
    return [each for each in patterns() if each.in_use and not each.label]


def questions() -> list[Question]:
    """Those that are open, less those whose answers are on their way."""
    answered = {each.subject for each in watch().feeds.actions if each.state != "refused"}
    with watch().fleet.catalogued() as catalogue:
        return [each for each in catalogue.questions() if each.subject not in answered]


def classes() -> list[str]:
    """The trained classes, and then those that people have brought in."""
    fleet = watch().fleet
    given = (getattr(each.message, "label", None) for each in watch().feeds.actions)
    named = (each.label for each in patterns() if each.in_use)
    names = filter(
        None, (*map(str, fleet.detector().classes), *named, *fleet.traffic.recent, *given)
    )
    return [name for name in dict.fromkeys(names) if kind_of(name) == "known"]


def choices(reason: Reason | None) -> list[str]:
    """A few classes keep their keys from row to row. Of many, only the likely ones get one."""
    known = classes()
    if len(known) <= _CHOICES:
        return known
    likely = [reason.label_now, reason.nearest] if reason else []
    likely += [each.nearest_class for each in patterns() if each.pattern in likely]
    given = [getattr(each.message, "label", None) for each in reversed(watch().feeds.actions)]
    return [name for name in dict.fromkeys([*likely, *given]) if name in known][:_CHOICES]
