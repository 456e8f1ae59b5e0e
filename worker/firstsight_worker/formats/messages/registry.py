"""Avro and JSON Schema messages, framed for Confluent's Schema Registry."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from io import BytesIO
from typing import Any
from uuid import UUID

import msgspec
from firstsight.columns import listed
from firstsight.errors import InputError

from firstsight_worker.formats.messages import slow_path
from firstsight_worker.formats.messages.avro import has_endless_array, without_conversions
from firstsight_worker.formats.messages.rejects import Unusable

# A frame is a magic byte and then the schema's id (0) or its GUID (1).
MAGIC_BYTES = {0: 5, 1: 17}  # to the frame's length

# The worker waits out an outage itself, between polls, so the client must not.
_DEFAULTS = {"timeout": 5.0, "max.retries": 0}
_NUMBERS = {
    "timeout": float,
    "cache.capacity": int,
    "cache.latest.ttl.sec": float,
    "max.retries": int,
    "retries.wait.ms": int,
    "retries.max.wait.ms": int,
}
# The registry's own codes for a subject, version or schema that it does not have. Any other 404
# is from something else at that address, and says nothing about the message.
_NOT_FOUND = (40401, 40402, 40403)
_LOGIN_SOURCE = "basic.auth.credentials.source"


class RegistryUnavailable(Exception):
    """A schema cannot be fetched now. The message may be good: try it again later."""


class Registry:
    """Reads framed messages. `settings` are those of confluent-kafka's `SchemaRegistryClient`.

    An id is unique only within one of the registry's contexts. The `topic` tells it which.
    """

    def __init__(self, settings: dict[str, str], topic: str | None = None) -> None:
        try:
            import fastavro
            from confluent_kafka.schema_registry import SchemaRegistryClient
        except ImportError:
            message = "Schema Registry needs an extra: pip install 'firstsight[registry]'"
            raise InputError(message) from None
        if not settings.get("url", "").startswith(("http://", "https://")):
            raise InputError("the Schema Registry's `url` must start with http:// or https://")
        # Java's clients must be told where the login is. This one looks in both places.
        settings = dict(settings)
        if settings.pop(_LOGIN_SOURCE, "URL").upper() not in ("URL", "USER_INFO"):
            raise InputError(f"{_LOGIN_SOURCE} must be URL, or USER_INFO with basic.auth.user.info")
        try:
            typed = {key: _NUMBERS.get(key, str)(value) for key, value in settings.items()}
            self._client: Any = _Guarded(SchemaRegistryClient(_DEFAULTS | typed))
        except Exception as error:
            # The client's messages can quote a value, and a value can be a password.
            harmless = str(error).startswith(("Unrecognized", "Missing", "basic.auth.user.info"))
            cause = error if harmless else f"check {listed(settings)} ({type(error).__name__})"
            raise InputError(f"the Schema Registry's settings are refused: {cause}") from None
        self._fastavro: Any = fastavro
        self._subject = topic and f"{topic}-value"
        self._reader = cache(self._avro_reader)
        self._types: dict[bytes, str] = {}
        self._refused: dict[bytes, str] = {}

    def strip_json_framing(self, values: Sequence[bytes | None]) -> list[bytes | None]:
        """A batch in which each JSON Schema message is plain JSON. The rest are as they came."""
        self._refused.clear()  # a schema that was unknown is asked for once in each batch
        stripped = list(values)
        for at, value in enumerate(values):
            if value and value[0] in MAGIC_BYTES:
                size = MAGIC_BYTES[value[0]]
                with suppress(Unusable):  # `read` will say why
                    if self._type(value[:size]) == "JSON":
                        stripped[at] = b" " + value[size:]  # which cannot look framed again
        return stripped

    def read(self, value: bytes, texts: frozenset[str]) -> Any:
        """The record in a framed message, in JSON's types. Times in `texts` are written out."""
        frame = value[: MAGIC_BYTES[value[0]]]
        kind = self._type(frame)
        if kind == "JSON":
            return slow_path.parse(value[len(frame) :])
        if kind != "AVRO":
            detail = f"the message's schema is {kind[:20]}; Avro and JSON Schema can be read"
            raise Unusable("unknown_schema", detail)
        try:
            if (read := self._reader(frame, texts)) is None:
                detail = "the message's schema has an array of nulls, or of other empty items"
                raise Unusable("unknown_schema", detail)
            return msgspec.to_builtins(read(BytesIO(value[len(frame) :])))
        except Unusable, RegistryUnavailable:
            raise
        except Exception as error:  # the Avro reader has no one type for a bad payload
            detail = f"the message does not fit its Avro schema ({type(error).__name__})"
            raise Unusable("bad_avro", detail) from None

    def _avro_reader(self, frame: bytes, texts: frozenset[str]) -> Callable[[BytesIO], Any] | None:
        schemas = list(self._texts(self._fetch(frame)))
        if has_endless_array(schemas):
            return None
        named: dict[str, Any] = {}
        for text in dict.fromkeys(schemas):
            parsed = self._fastavro.parse_schema(
                without_conversions(json.loads(text), texts), named
            )
        read = self._fastavro.schemaless_reader
        return partial(read, writer_schema=parsed, handle_unicode_errors="replace")

    def _type(self, frame: bytes) -> str:
        if frame in self._refused:
            raise Unusable("unknown_schema", self._refused[frame])
        if frame not in self._types:
            try:
                self._types[frame] = self._fetch(frame).schema_type or "AVRO"
            except Unusable as error:
                self._refused[frame] = error.detail
                raise
        return self._types[frame]

    def _texts(self, schema: Any) -> Iterator[str]:
        """A schema, after those that it refers to."""
        for other in schema.references or ():
            registered = self._client.get_version(other.subject, other.version, deleted=True)
            yield from self._texts(registered.schema)
        yield schema.schema_str

    def _fetch(self, frame: bytes) -> Any:
        if len(frame) < MAGIC_BYTES[frame[0]]:
            raise Unusable("unknown_schema", "the message ends within its schema's id")
        if frame[0] == 1:
            return self._client.get_schema_by_guid(str(UUID(bytes=frame[1:])))
        schema_id = int.from_bytes(frame[1:], signed=True)
        if schema_id < 0:
            raise Unusable("unknown_schema", f"{schema_id} cannot be a schema's id")
        if self._subject:
            with suppress(Unusable):  # Subjects may be named after records, and not topics.
                return self._client.get_schema(schema_id, self._subject)
        return self._client.get_schema(schema_id)


def read_record(value: bytes | None, registry: Registry | None, texts: frozenset[str]) -> Any:
    """What a message of one row holds, whether or not it is framed."""
    if not value or len(value) < 5 or value[0] not in MAGIC_BYTES:
        return slow_path.parse(value)
    if registry is None:
        detail = "the message has Schema Registry framing, but no Schema Registry is set"
        raise Unusable("no_schema_registry", detail)
    slow_path.check_size(value)
    return registry.read(value, texts)


class _Guarded:
    """A client whose every failure is the message's fault or else an outage, whoever calls it."""

    def __init__(self, client: Any) -> None:
        self._client = client

    def __getattr__(self, name: str) -> Any:
        return partial(self._call, getattr(self._client, name))

    @staticmethod
    def _call(method: Any, *arguments: Any, **options: Any) -> Any:
        try:
            return method(*arguments, **options)
        except Exception as error:
            if getattr(error, "error_code", None) in _NOT_FOUND:
                detail = f"the Schema Registry has no schema {str(arguments[0])[:60]}"
                raise Unusable("unknown_schema", detail) from None
            # Not the error's own words, which can hold the address with its password.
            status = getattr(error, "http_status_code", None)
            cause = f"it answered HTTP {status}" if status else type(error).__name__
            raise RegistryUnavailable(f"the Schema Registry cannot be used: {cause}") from None
