"""The terminal: results on stdout, progress and notes on stderr, and users' text kept as text."""

from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console
    from rich.progress import Progress


def plain(text: object) -> str:
    """Spell out control characters, which a terminal would obey."""
    if (whole := str(text)).isprintable():
        return whole
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in whole)


@cache
def console(stderr: bool = True) -> Console:
    """A console that reads no markup or emoji codes in strings. Style with `rich.text.Text`."""
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def progress() -> Progress:
    """A bar that shows on a terminal only, and leaves no trace. Its total may be unknown."""
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TimeElapsedColumn(),
        console=console(),
        transient=True,
        redirect_stdout=False,
        disable=not console().is_terminal,
    )
