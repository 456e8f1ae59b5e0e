"""ECSMiner (Masud, Gao, Khan, Han and Thuraisingham, 2011): a member for each chunk."""

from typing import Literal

import numpy as np

from firstsight.algorithms.ensembles import trees
from firstsight.algorithms.ensembles.chunks import (
    ChunkAlgorithm,
    Ensemble,
    EnsembleSettings,
    members_in,
)
from firstsight.engine import Clusters, State
from firstsight.estimator import Detector
from firstsight.numeric.kernel import Indices, Points


class ECSMinerSettings(EnsembleSettings, frozen=True, kw_only=True):
    classifier: Literal["knn", "tree"] = "knn"


class ECSMinerAlgorithm(ChunkAlgorithm):
    by_class = False
    settings: ECSMinerSettings

    def _train(
        self, own: Ensemble, member: int, points: Points, codes: Indices, rng: np.random.Generator
    ) -> Clusters:
        if self.settings.classifier == "tree":
            nodes, splits = trees.grow(member, points, codes, self.settings.seed % 2**32)
            # A member that was removed may have had this number.
            others = own.nodes[:, trees.MEMBER] != member
            own.nodes = np.concatenate([own.nodes[others], nodes])
            own.splits = np.concatenate([own.splits[others], splits])
        return super()._train(own, member, points, codes, rng)

    def _prune(self, state: State[Ensemble], points: Points, codes: Indices) -> None:
        members = members_in(state.clusters)
        if len(members) > self.settings.ensemble_size:
            errors = [np.sum(_predict(state.own, member, points) != codes) for member in members]
            state.remove(members[int(np.argmax(errors))]["id"])

    def _judges(self, table: Clusters) -> list[Clusters]:
        return members_in(table)


def _predict(own: Ensemble, member: Clusters, points: Points) -> Indices:
    root = np.flatnonzero(own.nodes[:, trees.MEMBER] == member["member"][0])
    if len(root):
        return trees.predict(points, own.nodes, own.splits, root[0])
    return np.asarray(member["label"][member.nearest(points)[0]])


class ECSMiner(Detector[ECSMinerSettings]):
    """An ensemble votes on each row that lies within any member's pseudopoints.

    The others are `unknown`. Once `q` of them are closer to each other than to any class, they
    become a pattern. Each `chunk` of rows taught by `partial_fit` trains a member, which replaces
    the least accurate one. Left untaught, this is the MINAS paper's ECSMiner-WF.

    >>> model = ECSMiner(classifier="tree").fit([[0.0], [1.0], [8.0], [9.0]], list("aabb"))
    >>> model.predict([[9.0], [4.0]]).tolist()
    ['b', 'unknown']
    """

    name = "ecsminer"
    settings_type = ECSMinerSettings
    algorithm_type = ECSMinerAlgorithm
