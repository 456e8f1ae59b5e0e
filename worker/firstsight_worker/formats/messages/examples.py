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
    """The valid rows of one or more Arrow messages, in order."""

    X: Floats
    lengths: list[int]  # How many of the rows each message has.
    index: Indices  # Each row's place in its message.
    ids: Any  # An Arrow array, or None.
    labels: Text | None
    rejects: list[Reject]  # A message that has bad rows is alone in its block.

    def __len__(self) -> int:
        return len(self.X)
