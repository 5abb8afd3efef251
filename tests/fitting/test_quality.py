import numpy as np
import pandas as pd
import pytest

import bffresults as bff
from tests.fitting.cases import LINE_Y, X, line, noisy


def kinds(y, sigma, x=X, model=line):
    return [problem.kind for problem in bff.fit(model, x, y, [1, 1], sigma).check().problems]


@pytest.mark.parametrize("sigma", [1, None])
@pytest.mark.parametrize("shape", [(5,), (20,), (400,), (3, 8, 12)])
def test_right_fits_seldom_fail(shape, sigma):
    x = np.linspace(0, 10, shape[-1])
    y = np.broadcast_to(line(x, 2, 3), shape)
    # At the stated 0.5 %, five of 200 would come once in 280 tries.
    assert sum(bool(kinds(noisy(y, 1, seed), sigma, x)) for seed in range(200)) <= 4


def test_chi_squared_too_large_or_small():
    assert kinds(LINE_Y, 1.5) == []
    assert kinds(LINE_Y, 0.6) == ["chi_squared_large"]
    assert kinds(LINE_Y, 4) == ["chi_squared_small"]


@pytest.mark.parametrize("sigma", [1, None])
@pytest.mark.parametrize(
    ("size", "missed"),
    [
        (20, lambda x: 0.5 * (x - 5) ** 2),
        (200, lambda x: 1.2 * np.sin(40 * x)),
        (200, lambda x: 3 * np.exp(-4 * (x - 3) ** 2)),
        (20_000, lambda x: 0.01 * (x - 5) ** 2),
    ],
)
def test_patterns_show_in_any_order_of_the_points(size, missed, sigma, rng):
    x = rng.permutation(np.linspace(0, 10, size))
    assert "pattern" in kinds(noisy(line(x, 2, 3) + missed(x), 1), sigma, x)


def test_a_pattern_along_the_second_predictor(rng):
    x = rng.uniform(0, 10, (2, 300))
    y = noisy(x[0] + x[1] + np.sin(x[1]), 1)
    assert "pattern" in kinds(y, None, x, lambda x, a, b: a * x[0] + b * x[1])


def test_a_stripe_in_a_stack():
    y = noisy(np.broadcast_to(line(X, 2, 3), (4, 30, 40)), 1)
    y[2, 10:14] += 1.5
    assert kinds(y, None) == ["pattern"]


@pytest.mark.parametrize("sigma", [1, None])
def test_outliers_are_located_and_do_not_hide_each_other(sigma):
    y = noisy(line(X, 2, 3), 1)
    y[[5, 17, 30]] += [10, -12, 11]
    first = bff.fit(line, X, y, [1, 1], sigma).check().problems[0]
    assert first.kind == "outliers"
    assert first.startswith("3 points")
    assert all(f"y[{place}]" in first for place in (5, 17, 30))


def test_uneven_scatter_needs_its_sigma():
    x = np.linspace(0.5, 10, 300)
    y = noisy(line(x, 2, 3), x)
    assert "uneven_scatter" in kinds(y, None, x)
    assert kinds(y, x, x) == []


def test_units_alone_are_no_ill_condition():
    result = bff.fit(line, 1e9 * X, LINE_Y, [1, 1], 1.5)
    assert result.condition_number > 1e18
    assert result.check()
    assert kinds(LINE_Y, 1.5, X + 1e6) == ["ill_conditioned"]


@pytest.mark.parametrize(("size", "place"), [(6, 3), (9, 8), (14, 13)])
def test_a_wild_point_that_bends_a_short_fit(size, place):
    x = np.arange(size)
    y = noisy(x, 0.1) + 100 * (x == place)
    assert f"y[{place}]" in bff.fit(line, x, y, [1, 1]).check().problems[0]


def test_a_data_frame_is_judged_along_its_columns_but_not_along_y(rng):
    def model(frame, a, b):
        return a * frame["x"] + b

    x = rng.uniform(0, 10, 200)
    curved = pd.DataFrame({"x": x, "y": noisy(x + 0.05 * (x - 5) ** 2, 0.3)})
    straight = pd.DataFrame({"x": x, "y": noisy(0.1 * x, 1), "label": "a"}).sort_values("y")
    assert kinds(curved["y"], None, curved, model) == ["pattern"]
    assert kinds(straight["y"], None, straight, model) == []
