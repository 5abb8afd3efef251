import itertools
from decimal import Decimal

import numpy as np
import pytest

import bffresults as bff
from tests.helpers import constraint, matrix, run_of, water_chain, water_specs

pytestmark = pytest.mark.filterwarnings("ignore::bffresults.BffResultsWarning")


def plain_and_rounded(results, decimals, n=40):
    options = {"distribution": "empirical", "seed": 0, "implicit": True, "include_mean": True}
    return results.draw(n, **options), results.draw(n, decimals=decimals, **options)


def assert_exact(sets, specs, decimals):
    for row in matrix(sets).tolist():
        written = {name: Decimal(repr(value)) for name, value in zip(sets, row, strict=True)}
        for c in specs.charge_constraints:
            total = sum(Decimal(str(k)) * written[name] for name, k in c.coefficients.items())
            assert total + Decimal(str(c.fixed_charge)) == Decimal(str(c.target))
            assert all(written[name] == round(written[name], decimals) for name in c.coefficients)
    assert specs.is_valid(np.column_stack([sets[name] for name in specs.explicit_names])).all()


@pytest.mark.parametrize("decimals", [1, 2, 3, 4, 8, 12])
def test_constraints_hold_exactly_and_only_charges_move(example, decimals):
    plain, rounded = plain_and_rounded(example, decimals)
    assert_exact(rounded, example.specs, decimals)
    np.testing.assert_array_equal(rounded["sigma O"], plain["sigma O"])
    assert np.abs(matrix(rounded) - matrix(plain)).max() <= 1.001 * 10.0**-decimals


@pytest.mark.parametrize("seed", range(5))
def test_shared_charges_move_as_little_as_brute_force_finds(seed):
    rng = np.random.default_rng(seed)
    names = [f"charge {letter}" for letter in "ABCDE"]
    first = dict(zip(names[:3], [1, *rng.integers(2, 5, 2).tolist()], strict=True))
    second = dict(zip(names[1:], [1, 0.5, 3, 2], strict=True))
    constraints = [
        constraint(names[0], first, 0.25, fixed_charge=0.1),
        constraint(names[4], second, -1.0),
    ]
    specs = bff.Specs(
        {"bounds": {name: [-3, 3] for name in names}, "charge_constraints": constraints}
    )
    plain, rounded = plain_and_rounded(run_of(rng.normal(0, 0.1, (50, 4, 3)), specs), 2, n=10)
    assert_exact(rounded, specs, 2)

    offsets = np.array(list(itertools.product(range(-4, 5), repeat=5)))
    equations = np.array([[terms.get(name, 0) for name in names] for terms in (first, second)])
    for exact, found in zip(100 * matrix(plain), 100 * matrix(rounded), strict=True):
        options = exact.round() + offsets
        changes = np.abs(options[(options @ equations.T == [15, -100]).all(1)] - exact)
        best = changes[changes.max(1) <= changes.max(1).min() + 1e-9]
        assert np.abs(found - exact).max() == pytest.approx(best.max())
        assert ((found - exact) ** 2).sum() == pytest.approx((best**2).sum(1).min())


def test_a_system_of_many_molecules(rng):
    ion = {"charge C": 1, "charge O": 3}
    system = {"charge C": 37, "charge O": 111, "charge Ca": 25, "charge Cl": 13}
    specs = bff.Specs(
        {
            "bounds": {name: [-4, 4] for name in system},
            "charge_constraints": [
                constraint("charge C", ion, -1.5),
                constraint("charge Ca", system, scope="system"),
            ],
        }
    )
    results = run_of(rng.normal(-0.8, 0.02, (50, 4, 2)), specs)
    assert_exact(plain_and_rounded(results, 3)[1], specs, 3)


def test_rounding_coarser_than_the_posterior_warns(example):
    with pytest.warns(bff.BffResultsWarning, match="'charge O1 O2' by more than one standard"):
        example.draw(seed=0, decimals=1)


def test_rounding_stays_within_bounds():
    specs = bff.Specs(water_specs(hydrogen=(0.3951, 0.6), oxygen=(-0.85, -0.4)))
    _, rounded = plain_and_rounded(run_of(water_chain(), specs), 2, n=200)
    assert_exact(rounded, specs, 2)
    assert set(rounded["charge H"]) == {0.40, 0.41, 0.42}


def test_float32_noise_in_the_fixed_charge_is_forgiven():
    results = run_of(water_chain(), water_specs(fixed_charge=float(np.float32(0.017))))
    sets = results.draw(5, decimals=3, implicit=True)
    np.testing.assert_allclose(sets["charge O"] + 2 * sets["charge H"], -0.017, atol=1e-15)


@pytest.mark.parametrize(
    ("specs", "message"),
    [
        (
            water_specs(target=0.005),
            "add up to 0.005, but rounded ones add up to multiples of 0.01",
        ),
        (water_specs(hydrogen=(0.411, 0.419)), "bounds of 'charge H' hold no such number"),
        (water_specs(oxygen=(-0.835, -0.825)), "meet the constraints and their bounds"),
    ],
)
def test_no_rounding_exists(specs, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        run_of(water_chain(), specs).draw(3, decimals=2, fn_out=tmp_path / "sets.yaml")
    assert not list(tmp_path.iterdir())


def test_charges_without_constraints_round_plainly():
    plain, rounded = plain_and_rounded(run_of(water_chain(), names=["charge H", "charged"]), 2)
    np.testing.assert_array_equal(rounded["charge H"], plain["charge H"].round(2))
    np.testing.assert_array_equal(rounded["charged"], plain["charged"])
