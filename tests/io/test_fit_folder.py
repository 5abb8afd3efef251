import dataclasses
import json
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

import bffresults as bff
from tests.fitting.cases import LINE_Y, X, Y, decay, line, noisy
from tests.helpers import ROOT

NUMBERS = {
    "parameters": [1500.0, -0.5],
    "uncertainties": [20.0, 0.01],
    "chi_squared": 294.0,
    "reduced_chi_squared": 3.0,
    "convergence_status": "converged",
    "execution_time": 1.25,
}
COVARIANCE = np.array([[400, 0.1], [0.1, 1e-4]])


def homodyne_folder(folder, numbers=NUMBERS, encoding="utf-8", **arrays):
    (folder / "nlsq_result.json").write_text(json.dumps(numbers, indent=2), encoding)
    given = {key: NUMBERS[key] for key in ("parameters", "uncertainties")}
    np.savez(folder / "nlsq_arrays.npz", **given | {"covariance": COVARIANCE} | arrays)
    return folder


def assert_same(one, other):
    for field in dataclasses.fields(one):
        if field.name not in ("_model", "_data"):
            assert_equal(getattr(one, field.name), getattr(other, field.name))
    assert repr(one) == repr(other)


@pytest.mark.filterwarnings("ignore::bffresults.BffResultsWarning")
@pytest.mark.parametrize(
    "make",
    [
        lambda: bff.fit(decay, X, Y, {"α": 1, "b c": 1, "<": 2}, 0.1, bounds={"<": (1.1, None)}),
        lambda: bff.fit(line, X, np.stack([Y, noisy(Y, 1)]), [1, 1]),
        lambda: bff.fit(lambda x, a, b: (a + b) * x, X, LINE_Y, [1, 1], 1),
        lambda: bff.fit(line, [0, 1], [1, 2], [0, 0]),
    ],
)
def test_round_trip(make, tmp_path):
    result = make()
    result.save(tmp_path / "new" / "fit")
    assert_same(bff.FitResult.load(tmp_path / "new" / "fit"), result)
    text = (tmp_path / "new" / "fit" / "nlsq_result.json").read_text(encoding="utf-8")
    assert json.loads(text, parse_constant=pytest.fail).keys() > NUMBERS.keys()
    with np.load(tmp_path / "new" / "fit" / "nlsq_arrays.npz", allow_pickle=False) as arrays:
        assert_equal(dict(arrays)["covariance"], result.covariance)


def test_version_1_opens():
    result = bff.FitResult.load(ROOT / "tests" / "fixtures" / "version-1-fit")
    # Least squares by hand on y = 1, 3, 4, 8 at x = 0…3, with sigma 0.5.
    assert dict(result) == pytest.approx({"slope": 2.2, "intercept": 0.7})
    assert_allclose(result.covariance, [[0.05, -0.075], [-0.075, 0.175]])
    assert_allclose(result.residuals, [0.6, 0.2, -2.2, 1.4])
    assert_equal(result.bounds, [[0, np.inf], [-np.inf, np.inf]])
    assert (result.dof, result.quality_flag) == (2, "marginal")
    assert result.check()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_folder_of_homodyne(tmp_path, encoding):
    result = bff.FitResult.load(homodyne_folder(tmp_path, encoding=encoding))
    assert dict(result) == {"theta_0": 1500, "theta_1": -0.5}
    assert (result.dof, result.quality_flag, result.success) == (98, "marginal", True)
    assert result.correlation[0, 1] == pytest.approx(0.5)
    assert result.condition_number == pytest.approx(np.linalg.cond(COVARIANCE))
    assert result.check().status == "chi_squared_large"
    assert_allclose(np.cov(list(result.draw(20_000, seed=0).values())), COVARIANCE, rtol=0.05)
    assert_allclose(bff.residuals(line, X, Y, result), Y - line(X, 1500, -0.5))
    result.save(tmp_path / "again")
    assert_same(bff.FitResult.load(tmp_path / "again" / "nlsq_result.json"), result)


def test_a_failed_fit_of_homodyne(tmp_path):
    failed = {"uncertainties": [np.nan, np.inf], "chi_squared": np.nan, "reduced_chi_squared": None}
    numbers = NUMBERS | failed | {"convergence_status": "failed"}
    homodyne_folder(
        tmp_path, numbers, uncertainties=[np.nan, np.inf], covariance=COVARIANCE * np.nan
    )
    result = bff.FitResult.load(tmp_path)
    assert [problem.kind for problem in result.check().problems] == [
        "not_converged",
        "undetermined",
    ]
    result.save(tmp_path)
    assert_same(bff.FitResult.load(tmp_path), result)


@pytest.mark.parametrize(
    ("numbers", "arrays", "message"),
    [
        (NUMBERS | {"parameters": [1501, -0.5]}, {}, "'parameters' differs between"),
        (
            NUMBERS | {"chi_squared": "1,5"},
            {},
            "'chi_squared' in nlsq_result.json must be a number",
        ),
        (NUMBERS | {"bffresults_fit_format": 2}, {}, "Upgrade bffresults"),
        ({"parameters": [1]}, {}, "has no 'uncertainties'"),
        ([], {}, "must be a mapping"),
        (NUMBERS, {"covariance": None}, "such as a None"),
        (NUMBERS, {"covariance": np.eye(3)}, r"shape \(3, 3\), for 2 parameters"),
    ],
)
def test_bad_folders(tmp_path, numbers, arrays, message):
    with pytest.raises(ValueError, match=f"Cannot open {tmp_path}: .*{message}"):
        bff.FitResult.load(homodyne_folder(tmp_path, numbers, **arrays))


@pytest.mark.parametrize("name", ["nlsq_result.json", "nlsq_arrays.npz"])
def test_damaged_or_missing_files(tmp_path, name):
    path = homodyne_folder(tmp_path) / name
    whole = path.read_bytes()
    for content in (b"", whole[:-40]):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=name):
            bff.FitResult.load(tmp_path)
    path.unlink()
    with pytest.raises(FileNotFoundError, match=name):
        bff.FitResult.load(tmp_path)


def test_a_flipped_bit_is_found(tmp_path):
    path = homodyne_folder(tmp_path) / "nlsq_arrays.npz"
    content = bytearray(path.read_bytes())
    content[content.index(COVARIANCE.tobytes())] ^= 1
    path.write_bytes(content)
    with pytest.raises(ValueError, match="damaged"):
        bff.FitResult.load(tmp_path)


def test_a_full_disk_leaves_both_old_files(tmp_path, monkeypatch):
    old = bff.FitResult.load(homodyne_folder(tmp_path))

    def full(*_, **__):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(np, "savez", full)
    with pytest.raises(OSError, match="No space"):
        bff.fit(line, X, Y, [1, 1]).save(tmp_path)
    assert_same(bff.FitResult.load(tmp_path), old)
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize("depth", [100, 100_000])
def test_deeply_nested_json(tmp_path, depth):
    path = homodyne_folder(tmp_path) / "nlsq_result.json"
    path.write_text(path.read_text().replace("{", '{"x": ' + "[" * depth + "]" * depth + ","))
    with pytest.raises(ValueError, match=r"nlsq_result.json is nested more than 100 levels"):
        bff.FitResult.load(tmp_path)


@pytest.mark.parametrize("shape", [(10**8, 10**8), (20, 20), (10**12, 0)])
@pytest.mark.parametrize("version", ["1_0", "2_0"])
def test_an_array_that_is_only_declared(tmp_path, shape, version):
    path = homodyne_folder(tmp_path) / "nlsq_arrays.npz"
    with zipfile.ZipFile(path, "w") as archive, archive.open("covariance.npy", "w") as stream:
        write_header = getattr(np.lib.format, f"write_array_header_{version}")
        write_header(stream, {"descr": "<f8", "fortran_order": False, "shape": shape})
    with pytest.raises(ValueError, match=r"nlsq_arrays.npz .*'covariance' declares the shape"):
        bff.FitResult.load(tmp_path)


def test_compressed_arrays(tmp_path):
    residuals = np.zeros(10**6)
    bff.fit(line, X, LINE_Y, [1, 1]).save(tmp_path)
    with np.load(tmp_path / "nlsq_arrays.npz") as file:
        arrays = {**file, "residuals": residuals}
    np.savez_compressed(tmp_path / "nlsq_arrays.npz", **arrays)
    assert_equal(bff.FitResult.load(tmp_path).residuals, residuals)
