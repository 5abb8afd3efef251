import re

import numpy as np
import pytest
import torch
from scipy import stats

import bffresults as bff
from tests.helpers import constraint, water_specs

CLEAN = """\
bounds:
  charge O: [-1.0, -0.001]
  charge H: [0.0, 10.0]
charge_constraints:
- selection: 'NO'
  scope: residue
  target: 0.0
  implicit: charge O
  coefficients: {charge O: 1.0, charge H: 2.0}
  fixed_charge: 0.0
"""


@pytest.fixture
def load(tmp_path):
    def load(content):
        path = tmp_path / "specs.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return bff.Specs.load(path)

    return load


@pytest.mark.parametrize(
    "typed",
    [
        CLEAN.replace("-0.001", "-1e-3"),
        CLEAN.replace(".0,", ",").replace(".0\n", "\n").replace("10.0", "010"),
        CLEAN.replace("-1.0", "\N{MINUS SIGN}1").replace("2.0", "'+2'"),
        CLEAN.replace("'NO'", "NO").replace("  fixed_charge: 0.0\n", ""),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("residue", "Residue"),
        "---\n# a comment\ntitle: water\n" + CLEAN,
    ],
)
def test_typed_files_give_the_clean_specs(load, typed):
    assert load(typed).to_dict() == {
        "bounds": {"charge H": [0, 10], "charge O": [-1, -0.001]},
        "charge_constraints": [
            constraint("charge O", {"charge O": 1, "charge H": 2}, selection="NO", fixed_charge=0)
        ],
    }


@pytest.mark.parametrize("ending", ["", "charge_constraints:", "charge_constraints: []"])
def test_constraints_are_optional(load, ending):
    specs = load(f"bounds: {{b: [0, .inf], a: [-.Inf, 1]}}\n{ending}")
    assert (specs.explicit_names, specs.charge_constraints) == (("a", "b"), ())
    assert specs.explicit_bounds.tolist() == [[-np.inf, 1], [0, np.inf]]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("charge_constraints", "charge_constraint", "Did you mean 'charge_constraints'"),
        ("charge_constraints", "constraints", "Did you mean 'charge_constraints'"),
        ("fixed_charge", "fixed charge", "Did you mean 'fixed_charge'"),
        ("  charge H: [", "  charge O: [", "'charge O' is given twice"),
        ("[0.0, 10.0]", "[0,5, 1,5]", r"must be \[lower, upper\]"),
        ("[0.0, 10.0]", "[10, 0]", "above its upper bound"),
        ("[0.0, 10.0]", "[0, .nan]", "must be a number"),
        ("[0.0, 10.0]", "[0, 1", "not valid YAML"),
        ("target: 0.0", "target: 0,5", "target .* must be a finite number, got '0,5'"),
        ("target: 0.0", "target: 50", "between 30 and 50"),
        ("  target: 0.0\n", "", "No 'target'"),
        ("residue", "molecule", "'residue' or 'system'"),
        ("charge H: 2.0", "charge X: 2.0", "uses 'charge X'"),
        ("charge O: 1.0", "charge O: 0", "nonzero coefficient"),
        ("- selection", "  selection", "must be a list"),
        (CLEAN, "", "must be a mapping"),
    ],
)
def test_mistakes_name_the_file_and_the_cause(load, old, new, message):
    with pytest.raises(ValueError, match=rf"specs\.yaml.*{message}"):
        load(CLEAN.replace(old, new))


def test_constraints_that_share_charges_are_solved_together():
    a, b, c = names = ["charge A", "charge B", "charge C"]
    bounds = {name: [-1, 1] for name in names}
    shared = [
        constraint(c, {a: 1, b: 1, c: 2}, 1, fixed_charge=0.2),
        constraint(a, {a: 1, c: -1, b: 4}),
    ]
    specs = bff.Specs({"bounds": bounds, "charge_constraints": shared})
    assert (specs.explicit_names, specs.implicit_names) == ((b,), (c, a))
    np.testing.assert_allclose(specs.complete([0.4]), [[-14 / 15, 0.4, 2 / 3]])
    assert specs.is_valid([[0.4], [0.5], [np.nan]]).tolist() == [True, False, False]
    assert "row 1: charge A = -1.2333333 is outside" in specs.violations([[0.4], [0.5]])
    with pytest.raises(ValueError, match="do not determine"):
        bff.Specs(
            {"bounds": bounds, "charge_constraints": [shared[0], shared[0] | {"implicit": a}]}
        )


def test_tensors_keep_their_type_and_gradient():
    specs = bff.Specs(water_specs())
    explicit = torch.tensor([[0.4, 0.3]], requires_grad=True)
    complete = specs.complete(explicit)
    complete[0, 1].backward()
    assert (complete.dtype, explicit.grad.tolist()) == (torch.float32, [[-2, 0]])
    assert specs.is_valid(explicit).tolist() == [True]
    with pytest.raises(ValueError, match="Expected 2 columns"):
        specs.complete(np.zeros((4, 3)))


def test_priors_are_scipys():
    priors = bff.Priors(
        [bff.Prior("Normal", 1, 2), {"kind": "uniform", "a": 0, "b": 4, "name": "u"}]
    )
    theta = np.array([[0.5, 4], [3, 4.1]])
    expected = stats.norm(1, 2).logpdf(theta[:, 0]) + stats.uniform(0, 4).logpdf(theta[:, 1])
    np.testing.assert_allclose(priors.log_prob(theta), expected)
    assert priors.names == ["theta_0", "u"]
    assert bff.Priors.from_dicts(priors.to_dicts()) == priors


@pytest.mark.parametrize(
    "prior", [("beta", 1, 2), ("normal", 0, 0), ("uniform", 1, 1), ("normal", np.inf, 1)]
)
def test_impossible_priors(prior):
    with pytest.raises(ValueError, match="prior"):
        bff.Prior(*prior)


def test_anchors_and_merges(load):
    # The mapping "wider" is merged, and so rewritten, before it is read in its own right.
    specs = load("""
shared:
  usual: &usual {a: &unit [0, 1], b: *unit}
  more: {wider: &wider {<<: *usual, b: [0, 2]}}
bounds: {<<: [*wider, {a: [5, 6], c: *unit}], d: [!!int 010, !!float 20]}
""")
    assert specs.bounds == {"a": (0, 1), "b": (0, 2), "c": (0, 1), "d": (10, 20)}


def linked(first, step, count):
    """Each anchor is made from the one before."""
    later = [f"k{n + 1}: &k{n + 1} {step.replace('@', f'*k{n}')}\n" for n in range(count)]
    return "".join([f"k0: &k0 {first}\n", *later])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x: " + "[" * 100 + "]" * 100, "nested more than 100 levels"),
        ("x: " + "{a: " * 5000, "nested more than 100 levels"),
        (linked("x", "[@]", 99), "nested more than 100 levels"),
        (linked("x", "[@, @]", 40), "more than 1,000,000 characters"),
        (linked("{a: 1}", "{<<: [@, @]}", 18), "more than 1,000,000 characters"),
        (linked("x" * 10_000, "[" + "@, " * 100 + "]", 1), "more than 1,000,000 characters"),
        ("x: &x [*x]", r"\*x refers to itself"),
        ("x: &x {<<: *x}", r"\*x refers to itself"),
    ],
    ids=["lists", "mappings", "deep aliases", "aliases", "merges", "text", "loop", "merged loop"],
)
def test_yaml_beyond_the_limits(load, text, cause):
    with pytest.raises(ValueError, match=rf"specs\.yaml: .*{cause}"):
        load(CLEAN + text)


def test_yaml_at_the_limits(load):
    deep = "x: " + "[" * 99 + "]" * 99 + "\n"
    assert load(CLEAN + deep + linked("x" * 9_999, "[" + "@, " * 100 + "]", 1)) == load(CLEAN)


@pytest.mark.parametrize("shape", [(5,), (200_000, 5)])
def test_errors_give_the_shape_that_was_passed(shape):
    specs, priors = bff.Specs(water_specs()), bff.Priors([bff.Prior("normal", 0, 1)])
    for call in (specs.complete, specs.is_valid, priors.log_prob):
        with pytest.raises(ValueError, match=re.escape(f"got the shape {shape}")):
            call(np.ones(shape))
