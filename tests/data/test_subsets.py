import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pcann_tf.data import subsets
from pcann_tf.data.dataset import Examples
from pcann_tf.errors import InputError


def examples(pictures, labels):
    return Examples(np.array(pictures, np.uint8).reshape(-1, 1, 1, 1), np.array(labels))


def test_power_law_class_sizes():
    sizes = subsets.class_sizes(np.full(10, 5000), 1.0, "power:1")
    assert sizes.tolist() == [5000, 1607, 957, 681, 529, 432, 365, 316, 279, 250]


@pytest.mark.parametrize(
    ("gamma", "totals"),
    [(2, [14397, 15156]), (1, [10416, 8027]), (0.6, [9386, 5716]), (0.2, [8657, 4237])],
)
def test_power_law_totals_for_cifar(gamma, totals):
    available = (np.full(10, 5000), np.full(100, 500))
    assert [subsets.class_sizes(a, 1.0, f"power:{gamma}").sum() for a in available] == totals


def test_a_class_keeps_at_least_one_and_no_more_than_it_has():
    assert subsets.class_sizes(np.array([3, 100]), 0.1, None).tolist() == [1, 10]
    assert subsets.class_sizes(np.array([3, 100]), 1.0, "power:1").tolist() == [3, 5]


def test_fractions_are_stratified_nested_and_seeded():
    whole = examples(range(200), np.arange(200) % 2)
    small, large, other = (
        subsets.subset(whole, np.array([size, size]), seed)
        for size, seed in ((5, 0), (20, 0), (5, 1))
    )
    assert np.bincount(small.labels).tolist() == [5, 5]
    assert set(small.images.ravel()) < set(large.images.ravel())
    assert set(small.images.ravel()) != set(other.images.ravel())
    np.testing.assert_array_equal(small.images.ravel() % 2, small.labels)


@given(st.lists(st.tuples(st.integers(0, 15), st.integers(0, 3))), st.integers(0, 99))
def test_equal_images_never_straddle_a_hold_out(pairs, seed):
    pairs = [*pairs, (100, 0), (101, 0)]
    kept, held = subsets.hold_out(examples(*zip(*pairs, strict=True)), 0.5, seed)
    assert not set(kept.images.ravel()) & set(held.images.ravel())
    assert len(kept) + len(held) == len(pairs)
    assert set(kept.labels) == {label for _, label in pairs}


def test_hold_out_is_stratified_seeded_and_the_same_at_any_image_size():
    whole = examples(range(150), [0] * 100 + [1] * 50)
    larger = Examples(whole.images.repeat(2, axis=1), whole.labels)
    held, resized, reseeded = (
        subsets.hold_out(source, 0.2, seed)[1]
        for source, seed in ((whole, 0), (larger, 0), (whole, 1))
    )
    assert np.bincount(held.labels).tolist() == [20, 10]
    assert set(held.images.ravel()) == set(resized.images.ravel()) != set(reseeded.images.ravel())


def test_hold_out_needs_two_different_images():
    with pytest.raises(InputError, match="two different images"):
        subsets.hold_out(examples([1, 1, 2], [0, 0, 1]), 0.2, 0)
