"""The steps that change a shard. Each commit records its own, so that they can be replayed."""

import zlib
from typing import Self

import msgspec
import numpy as np
from firstsight.numeric.kernel import Floats, Indices

Source = tuple[int, int, int]  # A row's partition, offset, and index in an Arrow message or -1.


class Decide(msgspec.Struct, tag=True, array_like=True):
    """Decide the next input messages. `order` says from which partition each one comes."""

    order: bytes
    teach: bool  # Whether to learn from the examples' own labels afterwards.

    @classmethod
    def of(cls, partitions: Indices, teach: bool) -> Self:
        # At its usual sizes, zlib takes longer to clear its tables than to compress a run.
        packer = zlib.compressobj(1, wbits=11, memLevel=3)
        return cls(packer.compress(partitions.astype("<u2").tobytes()) + packer.flush(), teach)

    def partitions(self) -> Indices:
        return np.frombuffer(zlib.decompress(self.order), "<u2").astype(np.int64)


class Announce(msgspec.Struct, tag=True, array_like=True):
    """Publish a finished discovery's events, ahead of the row at which they take effect."""


class Adopt(msgspec.Struct, tag=True, array_like=True):
    """Take in an event from the patterns topic."""

    event: bytes  # As JSON, which holds whatever numbers the topic had.


class Act(msgspec.Struct, tag=True, array_like=True):
    """Name, merge or unmerge a pattern, as a message of the labels topic says."""

    message: bytes
    revision: int


class Teach(msgspec.Struct, tag=True, array_like=True):
    """Learn from labelled rows, and count each against the decision that it was given."""

    features: bytes  # The encoded rows, as little-endian doubles.
    labels: list[str]
    sources: list[Source | None]  # None for a row that never was in the stream.
    # For each row, the label that it was given and the one in its message. Empty: count nothing.
    scored: list[tuple[str, str] | None] = []

    def rows(self) -> Floats:
        return np.frombuffer(self.features, "<f8").reshape(len(self.labels), -1).copy()


class Ask(msgspec.Struct, tag=True, array_like=True):
    """Publish a question: which class has this row?"""

    source: Source
    time: float


Control = Announce | Adopt | Act | Teach | Ask
Step = Decide | Control
