"""Discovery: give each group on new ground a label, and cover its rows with micro-clusters."""

import numpy as np

from firstsight.algorithms.adaptive import affinity, covering, groups, noise
from firstsight.algorithms.adaptive.constants import CELL, EVIDENCE, FOUND_SUPPORT
from firstsight.algorithms.adaptive.graph import View
from firstsight.algorithms.adaptive.ground import Ground
from firstsight.algorithms.adaptive.groups import Group
from firstsight.algorithms.adaptive.records import AdaptiveSettings, Own
from firstsight.engine import NO_LABEL, Clusters, Draft
from firstsight.numeric.kernel import Indices

_MEASURED = 32  # This many of a group's rows are measured to find the label that it is nearest to.


class Discovery:
    """One job. It reads the draft's frozen state, and records its edits in the draft."""

    def __init__(
        self, draft: Draft[Own], settings: AdaptiveSettings, view: View, ground: Ground
    ) -> None:
        self._draft, self._state, self._settings = draft, draft.state, settings
        self._view, self._ground = view, ground
        self._weights = np.ceil(ground.nodes["weight"] + 1e-9)
        self._noise = noise.Noise(draft.state, settings.min_pattern, view, ground)
        self._table = draft.state.clusters  # With the micro-clusters that this job adds.
        self._is_live = np.ones(len(self._table), np.bool_)

    def run(self) -> None:
        self._draft.keeps_members, fresh = True, self._ground.nodes["fresh"]
        holders: dict[int, Indices] = {}
        for group in groups.find(self._view, self._ground, self._settings.min_pattern):
            label, holder = group.name, holders.get(group.name)
            if label != NO_LABEL:
                holders.setdefault(label, group.members)
            if not fresh[group.members].any():
                continue
            if label == NO_LABEL or (holder is not None and not self._state.codebook.known[label]):
                # A part of a pattern needs less evidence, as its ground is known to be new.
                bar = EVIDENCE if label == NO_LABEL else EVIDENCE / 2
                if group.evidence <= bar and not self._noise.is_apart(group.members):
                    continue
                label = self._label_for(group, holder)
            self._cover(group, label)

    def _label_for(self, group: Group, holder: Indices | None) -> int:
        """The label that a group is close to, or `NO_LABEL`.

        `holder` is a larger group that has the same name. Only the micro-clusters that it has to
        itself then stand for that name, so a pattern that began on two classes comes apart again.
        """
        candidates, owners, members = self._is_live.copy(), self._ground.owners, group.members
        if holder is not None:
            is_named = self._state.codebook.concepts[self._table["label"]] == group.name
            candidates &= ~is_named
            candidates[owners[holder]] = True
            candidates[owners[members][self._ground.names[members] == group.name]] = False
            rows = self._table["count"] * is_named
            if 4 * rows[candidates].sum() < rows.sum():  # The holder is only the pattern's track.
                return group.name
        sums = np.cumsum(self._weights[members])
        sample = members[sums.searchsorted((np.arange(_MEASURED) + 0.5) * sums[-1] / _MEASURED)]
        points = self._view.points[self._ground.members[sample]]
        since = self._ground.nodes["position"][sample[_MEASURED // 2]]
        return affinity.label_of(
            self._state, self._settings, self._table, candidates, points, since
        )

    def _cover(self, group: Group, label: int) -> None:
        """Add micro-clusters for those of a group's rows that do not have its label yet.

        `NO_LABEL` stands for a new pattern.
        """
        ground, table, codebook = self._ground, self._table, self._state.codebook
        members = group.members
        if label != NO_LABEL:
            for other in group.others:
                if other != label and not codebook.known[[label, other]].any():
                    self._draft.merge(label, other)
            members = members[ground.labels[members] != codebook.concepts[label]]
        members = members[~codebook.known[ground.names[members]]]  # People's labels stand.
        weights, variance = self._weights[members], self._state.own.thresholds.variance
        if weights.sum() < CELL or not ground.nodes["fresh"][members].any():
            return
        cells, added = covering.cells(self._view.points[ground.members[members]], weights, variance)
        added["traffic"][:] = added["peak"][:] = self._noise.rates(members, cells)
        kin = table.take(table["label"] == label)
        is_sound = self._noise.sound(members, cells, added, kin, group.name != label or not kin)
        # Noise can outvote a pattern in its group, which is then no new one.
        commonest = np.bincount(ground.names[members], weights * is_sound[cells]).argmax()
        if not is_sound.any() or label == group.name == NO_LABEL != commonest:
            return

        added["label"][:], added["support"][:] = label or self._draft.new_pattern(), FOUND_SUPPORT
        if label <= codebook.trained and kin:
            nearest = kin.nearest(added.centres)[0]
            added["part"][:], added["share"][:] = kin["part"][nearest], kin["share"][nearest]
        added, rows = added.take(is_sound), self._view.rows[ground.members[members]]
        self._draft.add(added, [rows[cells == at] for at in np.flatnonzero(is_sound)])
        self._release(members[is_sound[cells]])
        self._table = Clusters.join(table, added)
        self._is_live = np.append(self._is_live, np.ones(len(added), np.bool_))

    def _release(self, members: Indices) -> None:
        """Drop the micro-clusters of unnamed patterns that have just lost most of their rows."""
        ground, table = self._ground, self._state.clusters
        weights = ground.nodes["weight"] * (ground.labels != NO_LABEL)
        held = np.bincount(ground.owners, weights, len(table))
        lost = 2 * np.bincount(ground.owners[members], weights[members], len(table))
        is_lost = (lost > np.maximum(held, covering.SMALLEST)) & self._is_live[: len(table)]
        is_lost &= ~self._state.codebook.known[table["label"]]
        self._draft.remove(table["id"][is_lost])
        self._is_live[: len(table)] &= ~is_lost
