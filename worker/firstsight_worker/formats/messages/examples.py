"""What decoding gives."""

from dataclasses import dataclass, field
from typing import Any

from firstsight.columns import Text
from firstsight.numeric.kernel import Floats, Indices

from firstsight_worker.formats.messages.rejects import Reject


def is_arrow(value: bytes | None) -> bool:
    """Whether a message starts as an Arrow IPC stream does, and as no JSON or framed one can."""
    return value is not None and value.startswith(b"\xff\xff\xff\xff")


@dataclass(frozen=True)
class Examples:
    """The valid messages of a batch, in order. `rows` has each one's place in the batch."""

    X: Floats
    rows: list[int]
    ids: list[Any]
    truth: Text  # The label in each message; "" where there is none.
    rejects: list[Reject]
    arrow: list[int] = field(default_factory=list)  # The places of Arrow messages, left undecoded.

    @property
    def labels(self) -> list[str]:
        return self.truth.tolist()


@dataclass(frozen=True)
class Block:
    """The valid rows of one Arrow message, in order. `index` has each one's place in it."""

    X: Floats
    index: Indices
    ids: Any  # An Arrow array, or None.
    labels: Text | None
    rejects: list[Reject]

    def __len__(self) -> int:
        return len(self.X)
