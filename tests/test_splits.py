import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import manyfit as mf
from manyfit.arrays import TRAIN, VALIDATION
from support import lm, process


def counts(subset):
    return [int((subset == name).sum()) for name in ("train", "validation", "test")]


@pytest.mark.parametrize("fractions", [(0.5, 0.25, 0.25), (50, 25, 25), (80, 40, 39)])
def test_sizes(fractions):
    assert counts(mf.split_rows(159, fractions, random_state=0)) == [80, 40, 39]


def test_two_fractions_are_train_and_test():
    assert counts(mf.split_rows(29, (21, 8))) == [21, 0, 8]


def test_blocks_put_the_latest_rows_in_the_test_set():
    expected = ["train"] * 6 + ["validation"] * 2 + ["test"] * 2
    assert mf.split_rows(10, (0.6, 0.2, 0.2), ordered=True).tolist() == expected


def test_the_seed_decides():
    first, again, other = (mf.split_rows(50, random_state=s).tolist() for s in (1, 1, 2))
    assert first == again != other


@given(sizes=st.lists(st.integers(1, 30), min_size=3, max_size=20), ordered=st.booleans())
def test_groups_stay_whole_and_no_subset_is_empty(sizes, ordered):
    groups = np.repeat([f"run {k}" for k in range(len(sizes))], sizes)
    subset = mf.split_rows(len(groups), groups=groups, ordered=ordered, random_state=0)
    assert len(set(zip(groups, subset, strict=True))) == len(sizes)
    assert min(counts(subset)) > 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n_rows": 2}, "Too few rows"),
        ({"n_rows": 9, "fractions": (0.5, 0.2, 0.2)}, "sum to 0.9"),
        ({"n_rows": 9, "fractions": (0, 0.5, 0.5)}, "train above 0"),
        ({"n_rows": 4, "groups": [1, 1, 2, 2]}, "Too few groups"),
        ({"n_rows": 4, "groups": [1, 2, 3]}, "each of 4 rows"),
        ({"n_rows": 4, "groups": [1, 2, None, 3]}, "no value in row 2"),
    ],
)
def test_bad_requests(arguments, message):
    with pytest.raises(ValueError, match=message):
        mf.split_rows(**arguments)


def drawn_roles(model):
    """The role of each of the user's rows, in each run."""
    job = model.model_.origin.parts[0].job
    batch = job.batch(job.runs)
    return batch.roles[batch.split][:, job.data.place]


def test_no_group_straddles_a_drawn_split():
    groups = np.arange(60) % 10
    roles = drawn_roles(lm(n_restarts=20).fit(*process(), groups=groups))
    for run in roles:
        assert not set(groups[run == TRAIN]) & set(groups[run == VALIDATION])
    assert len(np.unique(roles, axis=0)) > 5


def test_ordered_rows_validate_in_one_block():
    roles = drawn_roles(lm(n_restarts=20, ordered=True).fit(*process()))
    for run in roles:
        assert np.diff(np.flatnonzero(run == VALIDATION)).tolist() == [1] * 8
    assert roles[0, -1] == VALIDATION


def test_competing_runs_share_one_split():
    roles = drawn_roles(lm(n_restarts=20, combine="best").fit(*process()))
    assert len(np.unique(roles, axis=0)) == 1


def test_no_copy_of_a_row_validates_it():
    X, y = process(30)
    roles = drawn_roles(lm().fit(np.r_[X, X], np.r_[y, y]))
    np.testing.assert_array_equal(roles[:, :30], roles[:, 30:])


def test_a_target_measured_once_always_trains():
    X, y = process(20, 3, 2)
    y[1:, 1] = np.nan
    assert (drawn_roles(lm(n_restarts=40).fit(X, y))[:, 0] == TRAIN).all()
