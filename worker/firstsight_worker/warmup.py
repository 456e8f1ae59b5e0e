"""`python -m firstsight_worker.warmup` compiles every kernel into the cache on disk."""

from collections.abc import Iterator
from typing import Any

import firstsight
import msgspec.inspect
import numpy as np

from firstsight_worker.formats.messages import Decoder


def warm_up() -> None:
    """Make each kind of call once, since a kernel is compiled when it is first called."""
    rng = np.random.default_rng(0)
    known = np.arange(2000) % 2
    spells = np.repeat([0, 2, 1, 2, 3], 3000)  # Two classes that are new, and one that returns.
    X, stream = (rng.normal(10.0 * y[:, np.newaxis], 0.5, (len(y), 3)) for y in (known, spells))
    for kind in firstsight.DETECTORS.values():
        for settings in _variants(kind.settings_type):
            model = kind(**settings).fit(X, known)
            for event in model.process(stream).events:
                model.adopt(event)
            model.predict(X)
            model.explain(stream[-10:])
            if model.takes_labels:
                model.partial_fit(stream[::5], spells[::5])
                model.ask(1)
    Decoder(model.schema).decode([b'{"features": [1, 2, 3]}'])


def _variants(settings: Any) -> Iterator[dict[str, Any]]:
    """The defaults, each preset, and each other choice of a method, which may have its kernels."""
    yield {}
    yield from ({"preset": name} for name in settings.presets)
    for field in msgspec.inspect.type_info(settings).fields:  # type: ignore[attr-defined]
        if isinstance(field.type, msgspec.inspect.LiteralType):
            yield from (
                {field.name: value} for value in field.type.values if value != field.default
            )


if __name__ == "__main__":
    warm_up()
