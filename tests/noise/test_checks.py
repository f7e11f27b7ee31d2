import numpy as np
import pytest
from scipy.stats import beta

from penex import InputError, noise
from penex.noise.design import most_telling


def doubts(random, rows):
    p = random.random(rows) ** 4 / 2
    return noise.Correction(np.c_[1 - p, p], p, np.zeros(rows, int))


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
    assert p.p_wrong[second.rows[~second.random]].mean() > 3 * p.p_wrong.mean()


def test_stopping_halfway_or_skipping_a_row_keeps_the_sample():
    choice, checked = noise.choose(doubts(np.random.default_rng(0), 1000), 200), np.full(1000, -1)
    checked[choice.rows[1:100]] = 0
    assert 33 <= len(noise.random_rows(checked)) <= 38


@pytest.mark.parametrize("own", [[], range(100), range(0, 1000, 3)])
def test_rows_of_ones_own_choice_are_no_random_sample(own):
    checked = np.full(1000, -1)
    checked[list(own)] = 0
    random = noise.random_rows(checked)
    assert noise.wrong_share(np.zeros(1000, int), checked, random) is None


def test_asking_for_more_rows_than_are_left():
    found = noise.correct([0, 1, 2], probabilities=np.eye(3))
    assert sorted(noise.choose(found, 10, checked=[-1, 1, -1]).rows) == [0, 2]


def test_the_interval_is_clopper_and_pearsons_widened_by_the_unanswered():
    checked = np.array([1] * 10 + [0] * 37 + [-1] * 3)
    rate = noise.wrong_share(np.zeros(50, int), checked, np.arange(50))
    assert rate == pytest.approx((10 / 47, beta.ppf(0.025, 10, 41), beta.ppf(0.975, 14, 37), 50))


def test_intervals_cover_although_doubted_rows_were_checked_first():
    covered = 0
    for seed in range(150):
        random = np.random.default_rng(seed)
        p, checked = doubts(random, 400), np.full(400, -1)
        true = (random.random(400) < 2 * p.p_wrong).astype(int)
        for _ in range(3):
            rows = noise.choose(p, 50, checked=checked).rows
            checked[rows] = true[rows]
        rate = noise.wrong_share(np.zeros(400, int), checked, noise.random_rows(checked))
        covered += rate.low <= true.mean() <= rate.high
        assert rate.high - rate.low < 0.36
    assert covered >= 140


def test_the_design_is_the_greedy_one_of_a_gaussian_process():
    random = np.random.default_rng(0)
    points, doubt = random.normal(size=(40, 5)), random.uniform(0.02, 0.25, 40)
    kernel, known, free = (3 + points @ points.T).astype(np.float32), [0, 1], np.arange(2, 40)

    def variance_left(rows):
        seen = kernel[np.ix_(rows, rows)] + np.diag(1 / doubt[rows])
        left = kernel - kernel[:, rows] @ np.linalg.inv(seen) @ kernel[rows]
        return left.diagonal()[free] @ doubt[free]

    chosen = most_telling(kernel, doubt, np.array(known), free, 8)
    for _ in range(8):
        known.append(min(set(free) - set(known), key=lambda row: variance_left([*known, row])))
    assert chosen.tolist() == known[2:]


def test_checks_are_spread_over_the_groups_of_like_rows():
    random = np.random.default_rng(0)
    groups = np.repeat(np.arange(8), [300, 300, *[30] * 6])
    features = np.eye(8)[groups] + random.normal(0, 0.02, (len(groups), 8))
    found = noise.correct(groups % 2, logits=np.eye(2)[groups % 2], features=features)
    assert len(set(groups[noise.choose(found, 15).rows])) == 8


def test_probabilities_in_place_of_a_correction_are_refused():
    with pytest.raises(InputError, match="result of `correct`"):
        noise.choose(np.eye(3), 1)
