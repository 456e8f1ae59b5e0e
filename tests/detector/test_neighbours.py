"""The lists of neighbours behind the default detector's graph."""

import numpy as np
import pytest
from firstsight.algorithms.adaptive.neighbours import NONE, blank, extend, neighbours, select


def squares_between(X, others):
    return np.square(X[:, np.newaxis].astype(float) - others).sum(axis=2)


@pytest.mark.parametrize("size", [11, 63, 64, 65, 500])
def test_lists_that_grow_in_steps_are_those_of_a_full_search(size):
    X = np.random.default_rng(size).normal(size=(size, 7)).astype(np.float32)
    expected = np.argsort(squares_between(X, X), axis=1)[:, :11]
    assert (neighbours(X, X, 11)[0] == expected).all()

    nearest, squares = blank(0)
    for stop in (1, size // 2, size):
        first = len(nearest)
        nearest, squares = select(nearest, squares, np.arange(first), stop - first)
        extend(X[:stop], first, nearest, squares, -1.0)
    assert (nearest == expected[:, 1:]).all()


def test_a_near_copy_joins_its_node_and_is_in_no_list():
    X = np.array([[0], [5], [5.1], [9], [0]], np.float32)
    nearest, squares = blank(5, 3)
    assert extend(X, 0, nearest, squares, 0.25).tolist() == [0, 1, 1, 3, 0]
    nearest, squares = select(nearest, squares, np.array([0, 1, 3]), 0)
    assert nearest.tolist() == [[1, 2, NONE], [2, 0, NONE], [1, 0, NONE]]
    assert squares[0].tolist() == [25, 81, np.inf]
