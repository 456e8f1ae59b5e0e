"""What a worker is told when it starts."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from firstsight.schema import Schema

from firstsight_worker.formats.messages import Decoder
from firstsight_worker.kafka.connection import Connection
from firstsight_worker.kafka.topics import Topics

if TYPE_CHECKING:
    from firstsight_worker.formats.files import Training


@dataclass(frozen=True)
class WarmUp:
    """How to train a model from the topic's first messages."""

    messages: int
    read: Callable[[list[bytes | None]], Training]


@dataclass(frozen=True)
class Config:
    connection: Connection
    topics: Topics
    model: bytes | WarmUp  # A model file's bytes, or how to do without one.
    decoder_for: Callable[[Schema], Decoder] = Decoder
    shards: int | None = None  # None keeps the number that is in the state.
    instance_id: str | None = None
    start_afresh: bool = False
    accept_gap: bool = False
    teach_from_examples: bool = False
    questions_per_hour: float = 60

    commit_seconds: float = 0.04
    # A snapshot bounds the replay after a crash, and must come long before that input ages out.
    snapshot_seconds: float = 30.0
    snapshot_messages: int = 200_000
