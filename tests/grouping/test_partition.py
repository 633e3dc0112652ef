import numpy as np
import pytest
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st

from pcann_tf.grouping import partition


@pytest.mark.parametrize("sizes", [(10, 10), (45, 55), (7, 7, 7), (5, 5, 5, 5, 5), (2, 2)])
def test_planted_clusters_are_found(sizes):
    rng = np.random.default_rng(0)
    truth = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    vectors = rng.normal(size=(len(sizes), 64))[truth] + 0.7 * rng.normal(size=(len(truth), 64))
    found = partition.similar_classes(vectors, len(sizes))
    np.testing.assert_array_equal(found[:, None] == found, truth[:, None] == truth)


@pytest.mark.parametrize("sizes", [(1, 2), (2, 2), (2, 3), (3, 3), (2, 2, 2)])
@pytest.mark.parametrize("seed", range(5))
def test_a_few_classes_are_grouped_though_only_faintly_alike(sizes, seed):
    truth = np.random.default_rng(seed).permutation(np.repeat(np.arange(len(sizes)), sizes))
    vectors = np.hstack([np.eye(len(truth)), 0.3 * np.eye(len(sizes))[truth]])
    found = partition.similar_classes(vectors, len(sizes))
    np.testing.assert_array_equal(found[:, None] == found, truth[:, None] == truth)


def test_a_lopsided_cluster_is_still_cut_near_the_middle():
    rng = np.random.default_rng(0)
    vectors = np.eye(16)[[0] * 90 + [1] * 10] + 0.1 * rng.normal(size=(100, 16))
    assert np.bincount(partition.similar_classes(vectors, 2)).min() >= 42


@given(st.integers(1, 12), st.integers(0, 12), st.sampled_from([0, 1]), st.integers(0, 99))
def test_no_group_is_ever_empty(groups, spare, scale, seed):
    rng, units = np.random.default_rng(seed), groups + spare
    classes = partition.similar_classes(scale * rng.normal(size=(units, 3)), groups)
    logits = scale * rng.normal(size=(groups, units))
    logits[0] += 10
    for members in (
        classes,
        partition.following_features(scale * rng.random((units, units)), classes),
        partition.random_classes(units, groups, seed),
        partition.harden(logits),
    ):
        assert sorted(set(members)) == list(range(groups))


def test_an_empty_group_takes_the_unit_that_minds_least():
    assert partition.harden(np.array([[5.0, 1, 9], [0, 0.5, 0]])).tolist() == [0, 1, 0]


def test_features_follow_their_weight_until_a_group_is_full():
    squares = np.array([[9.0, 1], [1, 9], [6, 4], [8, 2]])
    assert partition.following_features(squares, np.array([0, 1])).tolist() == [0, 1, 1, 0]


@pytest.mark.parametrize(("families", "each"), [(2, 2), (3, 2), (2, 3)])
def test_groups_that_share_a_parent_are_alike(families, each):
    rng, leaves = np.random.default_rng(0), families * each
    truth = rng.permutation(6 * leaves) % leaves
    vectors = rng.normal(size=(families, 99))[truth // each] + rng.normal(size=(leaves, 99))[truth]
    found = partition.similar_classes(
        vectors + 0.3 * rng.normal(size=vectors.shape), families, leaves
    )
    for ours, planted in ((found, truth), (found // each, truth // each)):
        np.testing.assert_array_equal(ours[:, None] == ours, planted[:, None] == planted)


@pytest.mark.parametrize("counts", [(2,), (3,), (2, 4), (2, 6)])
@pytest.mark.parametrize("classes", [6, 40])
def test_groups_do_not_depend_on_the_solvers_choice_of_sign(classes, counts, monkeypatch):
    vectors, solve = np.random.default_rng(0).normal(size=(classes, 64)), scipy.linalg.eigh
    found = partition.similar_classes(vectors, *counts)
    monkeypatch.setattr(scipy.linalg, "eigh", lambda *a, **k: (None, -solve(*a, **k)[1]))
    np.testing.assert_array_equal(partition.similar_classes(vectors, *counts), found)


def test_parents_nest_even_where_counts_do_not_divide():
    assert partition.parents([2, 3, 5], 5, 3).tolist() == [0, 0, 1, 1, 2]
    assert partition.parents([2, 3, 5], 5, 2).tolist() == [0, 0, 0, 0, 1]
