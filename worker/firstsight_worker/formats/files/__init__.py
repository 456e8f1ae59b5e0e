"""Data files in, as people really have them, and decisions out. The path `-` is standard input."""

from firstsight_worker.formats.files.replay import read_arrow_messages, read_messages
from firstsight_worker.formats.files.stream import read_stream
from firstsight_worker.formats.files.topic import infer_training
from firstsight_worker.formats.files.training import read_training
from firstsight_worker.formats.files.types import Chunk, Columns, Training
from firstsight_worker.formats.files.writer import DecisionWriter

__all__ = [
    "Chunk",
    "Columns",
    "DecisionWriter",
    "Training",
    "infer_training",
    "read_arrow_messages",
    "read_messages",
    "read_stream",
    "read_training",
]
