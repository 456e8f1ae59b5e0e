"""Commits a shard's transactions: when, and with a commit record or with a whole snapshot."""

import time
from collections.abc import Mapping

import msgspec

from firstsight_worker.runtime.checkpoint import (
    RECORD_BYTES,
    Commit,
    commit_key,
    copy_of,
    landmark_of,
    pack_snapshot,
    snapshot_records,
)
from firstsight_worker.runtime.config import Config
from firstsight_worker.runtime.merge import MergedInput
from firstsight_worker.runtime.outbox import Outbox
from firstsight_worker.runtime.shard import Shard

# In a backlog, a shard works this many times as long as its last commit took before it commits
# again. So a slow link costs a tenth of the rate, and not most of it.
_WORK_PER_COMMIT = 10
_LONGEST_TRANSACTION_SECONDS = 5.0

# These bound the work of a restore, along with the limits in `Config`.
_SNAPSHOT_ROWS = 5_000_000
_SNAPSHOT_COMMITS = 1000
_SNAPSHOT_JOURNAL_BYTES = 8 << 20


class Committer:
    def __init__(self, config: Config, shard: Shard, outbox: Outbox) -> None:
        """Unless the shard is as its last snapshot left it, begin with `commit(snapshot=True)`."""
        self.committed = copy_of(shard.checkpoint)
        self.snapshot_bytes = 0
        self.seconds = 0.0  # That the last commit took.
        self._config, self._shard, self._outbox = config, shard, outbox
        self._due = self._ended = time.monotonic()
        self._mark_snapshot()

    def seconds_left(self) -> float:
        """Until the next commit, if the input has been caught up with by then."""
        return self._due - time.monotonic()

    def is_due(self, source: MergedInput) -> bool:
        """Commit on time when keeping up, and less often when there is more to do."""
        now = time.monotonic()
        if now < self._due:
            return False
        work = min(_WORK_PER_COMMIT * self.seconds, _LONGEST_TRANSACTION_SECONDS)
        if now >= self._ended + max(self._config.commit_seconds, work):
            return True
        if source.drained and source.has_backlog():  # The next fetch is on its way.
            self._due = now + self._config.commit_seconds
            return False
        return source.drained

    def commit(self, snapshot: bool = False, leaving: bool = False) -> bool:
        """Make the outputs visible along with the state that they amount to, if there are any."""
        shard, outbox = self._shard, self._outbox
        outbox.events(shard.take_events(), shard.checkpoint.counts)
        self._ended = time.monotonic()
        self._due = self._ended + self._config.commit_seconds
        changed = bool(shard.steps) or outbox.is_open or shard.checkpoint != self.committed
        snapshot = snapshot or ((changed or self._commits > 0) and (leaving or self._ripe()))
        if not (changed or snapshot):
            return False
        shard.checkpoint.time = time.time()
        if shard.last_message is not None:
            shard.checkpoint.landmark, shard.last_message = landmark_of(shard.last_message), None
        if snapshot or len(record := self._commit_record()) > RECORD_BYTES:
            self.snapshot_bytes = write_snapshot(shard, outbox)
            self._mark_snapshot()
        else:
            outbox.state(shard.checkpoint.shard, commit_key(self._commits), record)
            self._commits += 1
            self._journal_bytes += len(record)
        began = time.monotonic()
        outbox.commit()
        self._ended = time.monotonic()
        self.seconds = self._ended - began
        self.committed, shard.steps, shard.sighted = copy_of(shard.checkpoint), [], {}
        return True

    def _commit_record(self) -> bytes:
        now, before = self._shard.checkpoint, self.committed
        commit = Commit(
            now.snapshot,
            now.time,
            now.position,
            now.digest,
            now.landmark,
            self._shard.steps,
            _changes(before.offsets, now.offsets),
            _changes(before.cursors, now.cursors),
            self._shard.sighted,
            None if now.counts == before.counts else now.counts,
        )
        return msgspec.msgpack.encode(commit)

    def _mark_snapshot(self) -> None:
        now = self._shard.checkpoint
        self._snapshot_at = time.monotonic(), sum(now.offsets.values()), now.position
        self._commits = self._journal_bytes = 0

    def _ripe(self) -> bool:
        now, (then, offsets, position) = self._shard.checkpoint, self._snapshot_at
        ripeness = max(
            (time.monotonic() - then) / self._config.snapshot_seconds,
            (sum(now.offsets.values()) - offsets) / self._config.snapshot_messages,
            (now.position - position) / _SNAPSHOT_ROWS,
            self._commits / _SNAPSHOT_COMMITS,
            self._journal_bytes / _SNAPSHOT_JOURNAL_BYTES,
        )
        # A snapshot would wait for a running discovery, so it tries first to fall between two.
        return ripeness >= (2 if self._shard.model.busy else 1)


def write_snapshot(shard: Shard, outbox: Outbox) -> int:
    """Add a shard's whole state to the open transaction, and return its size."""
    snapshot = pack_snapshot(shard.model, shard.tally)
    for key, value in snapshot_records(shard.checkpoint, snapshot):
        outbox.state(shard.checkpoint.shard, key, value)
    return len(snapshot)


def _changes[Key](before: Mapping[Key, int], after: Mapping[Key, int]) -> dict[Key, int]:
    return {key: value for key, value in after.items() if value != before.get(key)}
