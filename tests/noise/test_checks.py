import numpy as np
import pytest
from scipy.stats import beta

from penex import noise


def doubts(random, rows):
    p = random.random(rows) ** 4 / 2
    return np.c_[1 - p, p]


def test_rounds_never_repeat_a_row_and_add_up_to_one_random_sample():
    p, checked = doubts(np.random.default_rng(0), 1000), np.full(1000, -1)
    first = noise.choose(p, 60)
    checked[first.rows[1:]] = 0
    second = noise.choose(p, 60, checked=checked, unsure=first.rows[:1])
    checked[second.rows] = 0
    assert len({*first.rows, *second.rows}) == 120
    drawn = {*first.rows[first.random], *second.rows[second.random]}
    assert (
        drawn
        <= set(noise.random_rows(checked, unsure=first.rows[:1]))
        < {*first.rows, *second.rows}
    )
    assert p[second.rows[~second.random], 1].mean() > 3 * p[:, 1].mean()


def test_stopping_halfway_or_skipping_a_row_keeps_the_sample():
    choice, checked = noise.choose(doubts(np.random.default_rng(0), 1000), 200), np.full(1000, -1)
    checked[choice.rows[1:100]] = 0
    assert 50 <= len(noise.random_rows(checked)) <= 55


@pytest.mark.parametrize("own", [[], range(100), range(0, 1000, 3)])
def test_rows_of_ones_own_choice_are_no_random_sample(own):
    checked = np.full(1000, -1)
    checked[list(own)] = 0
    random = noise.random_rows(checked)
    assert noise.wrong_share(np.zeros(1000, int), checked, random) is None


def test_asking_for_more_rows_than_are_left():
    assert sorted(noise.choose(np.eye(3), 10, checked=[-1, 1, -1]).rows) == [0, 2]


def test_the_interval_is_clopper_and_pearsons_widened_by_the_unanswered():
    checked = np.array([1] * 10 + [0] * 37 + [-1] * 3)
    rate = noise.wrong_share(np.zeros(50, int), checked, np.arange(50))
    assert rate == pytest.approx((10 / 47, beta.ppf(0.025, 10, 41), beta.ppf(0.975, 14, 37), 50))


def test_intervals_cover_although_doubted_rows_were_checked_first():
    covered = 0
    for seed in range(150):
        random = np.random.default_rng(seed)
        p, checked = doubts(random, 400), np.full(400, -1)
        true = (random.random(400) < 2 * p[:, 1]).astype(int)
        for _ in range(3):
            rows = noise.choose(p, 50, checked=checked).rows
            checked[rows] = true[rows]
        rate = noise.wrong_share(np.zeros(400, int), checked, noise.random_rows(checked))
        covered += rate.low <= true.mean() <= rate.high
        assert rate.high - rate.low < 0.32
    assert covered >= 140
