"""A batch of messages as a matrix for the detector, with a reason for each one left out."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from firstsight import limits
from firstsight.columns import Text
from firstsight.numeric.kernel import Indices, Mask, kernel
from firstsight.schema import Schema
from numpy.typing import NDArray

from firstsight_worker.formats.messages import envelopes, slow_path
from firstsight_worker.formats.messages.examples import Block, Examples, is_arrow
from firstsight_worker.formats.messages.fast_path import Part, distinct, parsers
from firstsight_worker.formats.messages.fields import Fields
from firstsight_worker.formats.messages.registry import Registry, read_record
from firstsight_worker.formats.messages.rejects import Reject, Unusable

if TYPE_CHECKING:
    from firstsight_worker.formats.messages.arrow import ArrowDecoder

_ARROW_BYTES = 2**14


class Decoder:
    """Reads example messages by a model's schema. No result depends on the rest of its batch.

    >>> decoder = Decoder(Schema.infer({"width": [1.5], "height": [2]}))
    >>> examples = decoder.decode([b'{"features": [3, 4], "label": 1.0}', b'{"width": 3}'])
    >>> examples.X.tolist(), examples.labels, examples.rejects[0].detail
    ([[3.0, 4.0]], ['1'], "feature 'height' is absent")
    """

    def __init__(
        self,
        schema: Schema,
        *,
        label_field: str = "label",
        id_field: str = "id",
        features_field: str = "features",
        registry: Registry | None = None,
    ) -> None:
        self._schema = schema
        self._registry = registry
        self._fields = Fields.of(schema, features_field, label_field, id_field)
        self._parsers = parsers(self._fields)

    def decode(self, values: Sequence[bytes | None]) -> Examples:
        """Raises `RegistryUnavailable` if a schema cannot be fetched now; try the batch again."""
        if self._registry is not None:
            values = self._registry.strip_json_framing(values)
        pending, left = _screen(values)
        arrow = [row for row in left if is_arrow(values[row])]
        left = sorted(set(left).difference(arrow))
        parts = []
        for parser in list(self._parsers):
            if pending and (part := parser.read(values, pending)):
                parts.append(part)
                whole = len(part.rows) == len(pending)
                pending = [] if whole else sorted(set(pending).difference(part.rows))
                if 2 * len(part.rows) > len(values):  # the next batch is likely the same
                    self._parsers.sort(key=lambda other: other is not parser)
        rejects: list[Reject] = []
        if left or pending or not parts:
            parts.append(self._read_slowly(values, sorted(left + pending), rejects))
        rows, coded, ids, truth = parts[0] if len(parts) == 1 else _merged(parts)
        return Examples(self._schema.expand(coded), rows, ids, truth, rejects, arrow)

    def decode_arrow(self, value: bytes) -> Block:
        """One Arrow message's rows. Raises `Unusable` if the message is at fault as a whole."""
        (block,) = self.decode_arrows([value])
        if isinstance(block, Unusable):
            raise block
        return block

    def decode_arrows(self, values: Iterable[bytes]) -> Iterator[Block | Unusable]:
        """The same for many messages, whose rows share blocks. A fault stands for one message."""
        return self._arrow.decode(values)

    def fields(self, value: bytes | None, index: int = -1) -> dict[str, Any]:
        """A message's fields as they were sent, or those of an Arrow message's row, for display."""
        if value and is_arrow(value):
            from firstsight_worker.formats.messages.arrow import fields_of

            return fields_of(value, index)
        cells = slow_path.flattened(slow_path.plain(slow_path.as_object(self._record(value))))
        prefix = envelopes.row_prefix(cells)
        return {name: cell for name, cell in cells.items() if name.startswith(prefix)}

    @cached_property
    def _arrow(self) -> ArrowDecoder:
        # Loading pyarrow takes time and memory that a topic of JSON need not pay.
        from firstsight_worker.formats.messages.arrow import ArrowDecoder

        return ArrowDecoder(self._fields)

    def _read_slowly(
        self, values: Sequence[bytes | None], rows: list[int], rejects: list[Reject]
    ) -> Part:
        found = {}
        for row in rows:
            try:
                found[row] = slow_path.read(self._record(values[row]), self._fields)
            except Unusable as error:
                rejects.append(Reject(row, error.reason, error.detail, vacant=error.vacant))
            except RecursionError:  # in an Avro record; JSON is measured before it is parsed
                rejects.append(Reject(row, "too_deep", "the message nests too deeply"))
        examples = found.values()
        coded = np.array([e.coded for e in examples]).reshape(len(found), len(self._schema.names))
        truth = Text(*distinct([e.label for e in examples]))
        return Part(list(found), coded, [e.id for e in examples], truth)

    def _record(self, value: bytes | None) -> Any:
        return read_record(value, self._registry, self._fields.texts)


def _screen(values: Sequence[bytes | None]) -> tuple[list[int], list[int]]:
    """The rows that may be JSON within the limits of size and nesting, and the others."""
    present: Sequence[Any] = values if all(values) else [value or b"" for value in values]
    sizes = np.fromiter(map(len, present), np.intp, len(present))
    if sizes.max(initial=0) > _ARROW_BYTES:  # Large ones are not worth copying, if they are Arrow.
        present = [b"" if is_arrow(value) else value for value in present]
        sizes = np.fromiter(map(len, present), np.intp, len(present))
    safe = _are_shallow(np.frombuffer(b"".join(present), np.uint8), sizes)
    if safe.all():
        return list(range(len(values))), []
    return np.flatnonzero(safe).tolist(), np.flatnonzero(~safe).tolist()


@kernel
def _are_shallow(text: NDArray[np.uint8], sizes: Indices) -> Mask:
    """Whether each message has an opening bracket, but too few to nest beyond the limit."""
    safe, start = np.empty(len(sizes), np.bool_), 0
    for row in range(len(sizes)):
        message, opens = text[start : start + sizes[row]], np.int32(0)
        for at in range(len(message)):
            opens += np.int32(message[at] | 0x20 == 0x7B)  # "[" or "{"
        within = 0 < opens <= limits.MAX_NESTING and len(message) <= limits.MAX_MESSAGE_BYTES
        safe[row], start = within and message[0] != 0xFF, start + sizes[row]
    return safe


def _merged(parts: list[Part]) -> Part:
    rows = [row for part in parts for row in part.rows]
    ids = [id for part in parts for id in part.ids]
    truth = Text(*distinct([label for part in parts for label in part.truth.tolist()]))
    order = np.argsort(rows).tolist()
    coded = np.concatenate([part.coded for part in parts])[order]
    return Part(sorted(rows), coded, [ids[at] for at in order], truth[order])
