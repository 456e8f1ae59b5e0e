"""Each page, and the two kinds of change."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
from firstsight import InputError
from firstsight.labels import UNKNOWN
from flask import Blueprint, Response, abort, redirect, request, url_for
from flask import render_template as render
from werkzeug.wrappers import Response as Redirect

from firstsight_worker.console import drawing, lists
from firstsight_worker.console.lists import watch
from firstsight_worker.console.undoing import undo_for
from firstsight_worker.console.watch import KEY
from firstsight_worker.control.catalogue import Pattern
from firstsight_worker.control.labelling import label_for, pattern_name
from firstsight_worker.control.listing import life_in_words
from firstsight_worker.control.places import Place
from firstsight_worker.control.reasons import explain_row, explain_rows
from firstsight_worker.control.sample import PatternSample
from firstsight_worker.display.markup import stylesheet
from firstsight_worker.logs import Stop
from firstsight_worker.runtime.labels import LabelRow, Merge, Unmerge


class Period(NamedTuple):
    title: str
    seconds: float


_PERIODS = {
    "5m": Period("5 minutes", 300),
    "1h": Period("Hour", 3_600),
    "1d": Period("Day", 86_400),
    "all": Period("All", math.inf),
}
_SHOWN_SECONDS = {"pending": math.inf, "applied": 4, "refused": 30}
_PAGE, _UNKNOWNS, _SUGGESTIONS = 50, 30, 300
_MANY_UNKNOWNS = 0.2  # As for the alert.

pages = Blueprint("pages", __name__)


@pages.before_request
def wait_for_state() -> tuple[str, int] | None:
    if request.endpoint == "pages.shared_style" or watch().wait_until_ready():
        return None
    return render("waiting.html"), 503


@pages.app_context_processor
def on_every_page() -> dict[str, Any]:
    actions = [
        each
        for each in watch().feeds.actions
        if (each.key == KEY or not isinstance(each.message, LabelRow))
        and time.time() - each.time < _SHOWN_SECONDS[each.state]
    ]
    return {
        "topics": watch().fleet.topics,
        "trouble": watch().trouble(),
        "actions": actions[-3:],
        "waiting": {"patterns": len(lists.unnamed()), "questions": len(lists.questions())},
        "estimated": watch().fleet.traffic.estimated,
        "excerpt": watch().excerpt,
    }


@pages.get("/style.css")
def shared_style() -> Response:
    return Response(stylesheet(), mimetype="text/css")


@pages.get("/")
def now() -> str:
    fleet, last = watch().fleet, request.args.get("last", "1h")
    shares = drawing.shares(fleet.traffic, (_PERIODS.get(last) or abort(404)).seconds)
    with fleet.catalogued() as catalogue:
        drifts = catalogue.drifts()
    unknown = drawing.latest_unknown_share(fleet.traffic)
    rejects = (each for each in watch().feeds.rejects if time.time() - each.time < 3_600)
    return render(
        "now.html",
        shares=shares,
        periods=_PERIODS,
        last=last,
        unnamed=sorted(lists.unnamed(), key=_found_at, reverse=True),
        many_unknowns=unknown if unknown > _MANY_UNKNOWNS else None,
        drifts=drifts,
        reject=next(rejects, None),
        decided=sum(saved.checkpoint.position for saved in fleet.shards),
        shards=len(fleet.shards),
        lag=watch().lag,
    )


@pages.get("/patterns")
def patterns() -> str:
    find, found = request.args.get("find", "").strip(), lists.patterns()
    if word := find.casefold():
        found = [
            each
            for each in found
            if word
            in "\n".join([*each.members, each.label or "", each.nearest_class or ""]).casefold()
        ]
    page = max(1, min(request.args.get("page", 1, int), math.ceil(len(found) / _PAGE)))
    start = (page - 1) * _PAGE
    shown = found[start : start + _PAGE]
    return render(
        "patterns.html", patterns=shown, total=len(found), start=start, page=page, find=find
    )


@pages.get("/patterns/<name>")
def pattern(name: str, **more: Any) -> str:
    fleet = watch().fleet
    with fleet.catalogued() as catalogue:
        found = catalogue.find(name) or abort(404, f"there is no pattern {name}")
        life, history = catalogue.life(found), catalogue.history
        locked = _refusal(lambda: history.check_label(found.pattern))
        separable = [m for m in found.members if not _refusal(lambda: history.check_unmerge(m))]  # noqa: B023
        undo = undo_for(life, history)
    sample, readable = PatternSample(), False
    with suppress(Stop):
        sample, readable = watch().sample(found), True
    unnamed = lists.unnamed()
    at = next((n for n, each in enumerate(unnamed) if each.pattern == found.pattern), -1)
    others = [
        each
        for each in lists.patterns()[:_SUGGESTIONS]
        if each.in_use and each.pattern != found.pattern
    ]
    return render(
        "pattern.html",
        pattern=found,
        asked_for=name,
        sample=sample,
        readable=readable,
        centre=msgspec.json.decode(found.centre) or {},
        distributions=list(drawing.distributions(found, sample)),
        compared=bool(sample.class_examples),
        timeline=drawing.timeline(fleet.traffic, found),
        life=life_in_words(found, life),
        locked=locked,
        undo=undo,
        separable=separable,
        following=next(iter(unnamed[at + 1 :] or unnamed[: max(at, 0)]), None),
        others=sorted(others, key=lambda each: each.nearest_class != found.nearest_class),
        classes=lists.classes()[:_SUGGESTIONS],
        **more,
    )


@pages.post("/patterns/<name>/<any(name, merge, unmerge):verb>")
def change(name: str, verb: str) -> Redirect | tuple[str, int]:
    form, address = request.form, url_for("pages.pattern", name=name)
    try:
        if verb == "name":
            watch().send(label_for(name, None if "clear" in form else form["class"]))
        else:
            watch().send(
                Merge(name, pattern_name(form["into"])) if verb == "merge" else Unmerge(name)
            )
    except (InputError, Stop) as error:
        return pattern(name, error=error, address=address), 409
    return redirect(address, 303)


@pages.get("/questions")
def questions(subject: str | None = None, **more: Any) -> str:
    waiting, wanted = lists.questions(), subject or request.args.get("at")
    at = next((n for n, each in enumerate(waiting) if each.subject == wanted), 0)
    question, reason = waiting[at] if waiting else None, None
    if question and question.rows:
        watch().require_kafka()
        place = Place.parse(question.rows[0])
        (reason,) = explain_rows(watch().fleet, {place: watch().fleet.decision(place)})
    answered = (each for each in reversed(watch().feeds.actions) if each.key == KEY)
    last = next(answered, None)
    recent = last and isinstance(last.message, LabelRow) and time.time() - last.time < 600
    return render(
        "questions.html",
        question=question,
        reason=reason,
        number=at + 1,
        following=waiting[(at + 1) % len(waiting)] if waiting[1:] else None,
        previous=last.subject if last and recent else None,
        choices=lists.choices(reason),
        classes=lists.classes()[:_SUGGESTIONS],
        **more,
    )


@pages.get("/rows/<place>")
def row(place: str, **more: Any) -> str:
    watch().require_kafka()
    try:
        reason = explain_row(watch().fleet, Place.parse(place))
    except InputError as error:
        abort(404, str(error))
    teachable = reason.label and reason.example and watch().fleet.detector().takes_labels
    classes, choices = lists.classes()[:_SUGGESTIONS], lists.choices(reason)
    return render(
        "row.html", reason=reason, teachable=teachable, classes=classes, choices=choices, **more
    )


@pages.post("/answers/<subject>")
def answer(subject: str) -> Redirect | tuple[str, int]:
    """An answer to a question leads to the next. A row that was labelled unasked stays open."""
    asked = "next" in request.form
    address = url_for("pages.questions") if asked else url_for("pages.row", place=subject)
    try:
        watch().send(label_for(subject, request.form["class"]))
    except (InputError, Stop) as error:
        details: dict[str, Any] = {"error": error, "address": address}
        return questions(subject, **details) if asked else row(subject, **details), 409
    following = request.form.get("next")
    return redirect(url_for("pages.questions", at=following) if following else address, 303)


@pages.get("/unknowns")
def unknowns() -> str:
    watch().require_kafka()
    fleet = watch().fleet
    latest = fleet.traffic.recent.get(UNKNOWN, ())[-_UNKNOWNS:][::-1]
    decisions = {each.place: each for each in latest}
    reasons = explain_rows(fleet, decisions)
    return render("unknowns.html", unknowns=list(zip(decisions.values(), reasons, strict=True)))


@pages.get("/rejects")
def rejects() -> str:
    return render("rejects.html", rejects=watch().feeds.rejects)


def _found_at(pattern: Pattern) -> float:
    return pattern.first_seen.timestamp() if pattern.first_seen else 0


def _refusal(check: Callable[[], None]) -> str | None:
    try:
        check()
    except InputError as error:
        return str(error)
    return None
