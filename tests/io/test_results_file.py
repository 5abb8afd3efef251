import collections
import datetime
import os
import pickle
import signal
import stat
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch

import bffresults as bff
from tests.helpers import EXAMPLE, ROOT, run_of, water_chain, water_specs

FIXTURES = ROOT / "tests" / "fixtures"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "results.pt"


def assert_same_run(found, expected):
    for key in ("chain", "log_prob"):
        torch.testing.assert_close(
            getattr(found, key), getattr(expected, key), rtol=0, atol=0, equal_nan=True
        )
    for key in ("names", "explicit_names", "nuisances", "specs", "prior", "qoi", "info"):
        assert getattr(found, key) == getattr(expected, key)
    for key in ("qoi_index", "qoi_log_likelihood"):
        np.testing.assert_equal(getattr(found, key), getattr(expected, key))


def rewrite(path, **changes):
    torch.save(torch.load(EXAMPLE, weights_only=True) | changes, path)
    return path


def refused(path, cause):
    with pytest.raises(ValueError, match=cause) as caught:
        bff.Results.load(path)
    assert str(path) in str(caught.value)


@pytest.mark.parametrize("seed", range(12))
def test_round_trip(path, seed):
    rng = np.random.default_rng(seed)
    dtype = [torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.int32, torch.bool][
        seed // 2
    ]
    steps, walkers = rng.integers(1, 30, 2)
    chain = torch.from_numpy(rng.standard_normal((steps, walkers, 3))).to(dtype)
    log_prob = np.where(rng.random((steps, walkers)) < 0.2, np.nan, 1000 + rng.random())
    index = rng.integers(steps * walkers, size=5)
    naming = (
        {"specs": water_specs()}
        if seed % 2
        else {"names": ["z", "ä"], "bounds": {"z": (0, np.inf)}}
    )
    results = bff.Results(
        chain,
        log_prob,
        prior=bff.Priors.from_bounds([[0, 1], [2, 3]], "uniform", nuisance_names=["log noise q"]),
        nuisances=["q"],
        qoi={"q": {"n_eff": 2.0, "tolerance": 0.0, "nuisance": None}},
        qoi_index=index,
        qoi_log_likelihood={"q": rng.random(5)},
        info={"nested": {"tuple": (1, None), "list": [2**70, "text"]}, 3: {True}},
        **naming,
    )
    results.save(path)
    loaded = bff.Results.load(path)
    assert_same_run(loaded, results)
    np.testing.assert_array_equal(loaded.summary(), results.summary())
    assert loaded.check().text == results.check().text
    assert torch.load(path, weights_only=True)["format"] == (1 if seed % 2 else "bffresults")


def test_version_1_force_field_file():
    results = bff.Results.load(FIXTURES / "version-1-force-field.pt")
    assert results.names == ("charge H", "charge O", "sigma O", "noise rdf")
    assert results.specs == bff.Specs(water_specs())
    assert results.chain.dtype == torch.float32
    assert results["charge O"].tolist() == [-0.75, -0.78125, -0.8125, -0.84375, -0.875, -0.90625]
    assert results.map == {
        "charge H": 0.421875,
        "charge O": -0.84375,
        "sigma O": 0.3125,
        "noise rdf": 1.0,
    }
    assert results.prior[2] == bff.Prior("normal", -2, 2, "log noise rdf")
    assert results.qoi == {"rdf": {"n_eff": 4.0, "tolerance": 0.01, "nuisance": None}}
    assert (results.qoi_index.tolist(), results.qoi_log_likelihood["rdf"].tolist()) == (
        [0, 5],
        [-1.5, 2.5],
    )
    assert results.info == {"mcmc": {"thin": 2}, "note": "format version 1"}


def test_version_1_generic_file():
    results = bff.Results.load(FIXTURES / "version-1-generic.pt")
    assert (results.names, results.specs, results.chain.dtype) == (("τ", "mu"), None, torch.float64)
    assert results.samples.ravel().tolist() == [value / 10 for value in range(-2, 10)]
    assert results.log_prob.tolist() == [[0, 1], [2, 9], [4, 5]]
    assert "bounds of 'τ' (1 of 6 states)" in results.check().text


def test_version_2_file():
    results = bff.Results.load(FIXTURES / "version-2.pt")
    assert (results.names, results.log_prob) == (("b[1]", "b[2]", "sum"), None)
    assert results.samples.tolist() == [[0, 1, 1], [2, 3, 5], [4, 5, 9], [6, 7, 13]]
    assert (results.derived_names, results.groups, results.divergences) == (("sum",), (0, 1), 1)
    assert results.sample_stats["energy"].tolist() == [[0.5, 1.5], [2.5, 3.5]]
    assert "bounds of 'sum' (1 of 4 states)" in results.check().text
    posterior = results.to_arviz().posterior
    assert posterior["b"].sel(chain=1, draw=0, slope=2) == 3


@pytest.mark.parametrize("suffix", [".csv", ".h5", ".nc", ""])
def test_a_saved_run_opens_whatever_its_name(example, tmp_path, suffix):
    example.save(tmp_path / f"run{suffix}")
    assert_same_run(bff.Results.load(tmp_path / f"run{suffix}"), example)


def test_float64_keeps_every_bit_and_a_slice_stays_small(path, rng):
    whole = torch.from_numpy(rng.normal(1000, 1e-4, (100_000, 8, 1)))
    run_of(whole[:1000]).save(path)
    assert torch.equal(bff.Results.load(path).chain, whole[:1000])
    assert path.stat().st_size < 140_000


def test_a_view_that_another_program_saved_is_cut(path):
    whole = torch.zeros(5000, 24, 6)
    bff.Results.load(rewrite(path, chain=whole[:500])).save(path)
    assert path.stat().st_size < whole.nbytes / 5


def test_info_becomes_plain_data(path):
    info = {
        np.str_("scalars"): [np.float32(0.5), np.int64(3), np.bool_(True), np.float64(0.1)],
        "arrays": collections.OrderedDict(a=np.eye(2), b=torch.tensor([1, 2]), c=np.array(["x"])),
        "path": Path("runs/a"),
    }
    run_of(water_chain(), info=info).save(path)
    assert repr(torch.load(path, weights_only=True)["info"]) == repr(
        {
            "scalars": [0.5, 3, True, 0.1],
            "arrays": {"a": [[1.0, 0.0], [0.0, 1.0]], "b": [1, 2], "c": ["x"]},
            "path": str(Path("runs/a")),
        }
    )


@pytest.mark.parametrize(
    "value", [object(), len, datetime.date(2027, 1, 2), np.datetime64(5, "ns"), 2**5000]
)
def test_what_cannot_be_saved_leaves_the_old_file(path, value):
    path.write_text("old")
    with pytest.raises(TypeError, match=r"info\['a'\]\[1\]"):
        run_of(water_chain(), info={"a": [0, value]}).save(path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


def test_every_flipped_bit_is_caught_or_harmless(path):
    source = FIXTURES / "version-1-generic.pt"
    original, expected = source.read_bytes(), bff.Results.load(source)
    harmless = 0
    for bit in range(8 * len(original)):
        damaged = bytearray(original)
        damaged[bit // 8] ^= 1 << bit % 8
        path.write_bytes(damaged)
        try:
            found = bff.Results.load(path)
        except ValueError as error:
            assert str(path) in str(error)  # noqa: PT017 (either outcome is right)
        else:
            harmless += 1
            assert torch.equal(found.chain, expected.chain)
            assert torch.equal(found.log_prob, expected.log_prob)
            assert found.names == expected.names
    assert harmless < 0.6 * 8 * len(original)


def test_damaged_files(path):
    whole = bytearray(EXAMPLE.read_bytes())
    for content, cause in (
        (b"", "is empty"),
        (whole[:5000], "truncated"),
        (b"a,b\n1,2\n", "not a results.pt"),
    ):
        path.write_bytes(content)
        refused(path, cause)
    whole[len(whole) // 2] ^= 1
    path.write_bytes(whole)
    refused(path, "corrupt .*CRC")
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("chain.npy", "")
    refused(path, "not one that torch.save wrote")
    with pytest.raises(FileNotFoundError, match=r"absent\.pt"):
        bff.Results.load(path.with_name("absent.pt"))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (torch.nn.Linear(2, 2).state_dict(), "state_dict"),
        (torch.zeros(3), "holds a Tensor"),
        ({"posterior": torch.zeros(3, 2, 1), "metadata": {}}, "older than 0.5. Rerun `bff learn`"),
        ({"priors": [{"kind": "normal", "a": 0, "b": 1}]}, "older than 0.5. Rerun `bff learn`"),
        ({"format": 1, "chain": torch.zeros(3)}, "lacks 'log_prob'"),
    ],
)
def test_other_torch_files(path, content, cause):
    torch.save(content, path)
    refused(path, cause)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"format": 2}, "format 2.*upgrade"),
        ({"bffresults": {"version": 3}}, "version 3.*upgrade"),
        ({"log_prob": torch.zeros(3)}, r"\(500, 24, 6\) and \(3,\)"),
        ({"specs": {"bounds": 3}}, "must be a mapping"),
        ({"nuisances": None}, "nuisances"),
    ],
)
def test_newer_or_inconsistent_content(path, changes, cause):
    refused(rewrite(path, **changes), cause)


class MakesFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_code_in_a_file_never_runs_even_if_the_user_allowed_it(path):
    marker = path.with_name("ran")
    rewrite(path, info={"payload": MakesFolder(marker)})
    with torch.serialization.safe_globals([os.mkdir]):
        refused(path, "mkdir, which could run code")
    path.write_bytes(pickle.dumps(MakesFolder(marker)))
    refused(path, "not a results.pt")
    assert not marker.exists()


@pytest.mark.parametrize("module", [b"numpy.core", b"numpy._core"])
def test_numpy_fields_of_either_numpy_and_the_allow_list_is_kept(path, module):
    source = rewrite(
        path.with_name("source.pt"), qoi_index=np.arange(2000), info={"a": np.float32(2)}
    )
    repacked(source, path, lambda _, content: content.replace(b"numpy._core", module))
    with torch.serialization.safe_globals([np.ndarray, np.dtypes.Int64DType]):
        before = set(torch.serialization.get_safe_globals())
        results = bff.Results.load(path)
        assert set(torch.serialization.get_safe_globals()) == before
    assert (results.qoi_index[-1], results.info) == (1999, {"a": 2})


def repacked(source, path, edit=lambda name, content: content, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(path, "w", method) as new:
        for name in old.namelist():
            new.writestr(name, edit(name, old.read(name)))
    return path


def test_a_file_that_was_zipped_again_opens(path, example):
    assert_same_run(bff.Results.load(repacked(EXAMPLE, path, method=zipfile.ZIP_DEFLATED)), example)


def test_a_file_from_a_big_endian_machine_opens(path):
    def swapped(name, content):
        if "/data/" in name:
            return np.frombuffer(content, "<f8").astype(">f8").tobytes()
        return b"big" if name.endswith("byteorder") else content

    chain = np.arange(24.0).reshape(4, 3, 2)
    bff.Results(chain).save(source := path.with_name("source.pt"))
    np.testing.assert_array_equal(bff.Results.load(repacked(source, path, swapped)).chain, chain)


def test_numpy_and_torch_values_in_info_come_back(path):
    arrays = {
        "columns": np.asfortranarray(np.arange(6.0).reshape(2, 3)),
        "swapped": np.arange(3, dtype=">i4"),
        "text": np.array(["ab", "c"]),
        "scalars": [np.str_("é"), np.str_(""), np.bool_(True), np.float16(0.5)],
        "others": (1j, {1, 2}, b"", b"\xff", torch.Size([2]), torch.device("cpu")),
    }
    weight = torch.nn.Parameter(torch.arange(6.0).view(2, 3).T[1:])
    info = bff.Results.load(rewrite(path, info=arrays | {"weight": weight})).info
    assert torch.equal(info.pop("weight"), weight)
    np.testing.assert_equal(info, arrays)


def doubled(item, times):
    for _ in range(times):
        item = [item, item]
    return item


def nested(times):
    item = []
    for _ in range(times):
        item = [item]
    return item


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        (
            {"chain": torch.zeros(1).expand(10**6, 10**6, 6)},
            r"declares a tensor of shape \(1000000,",
        ),
        ({"info": {"a": [torch.zeros(10**5)] * 10**4}}, "declares a tensor"),
        ({"info": {"a": doubled(0, 60)}}, "declares a vast number"),
        ({"info": {"a": nested(150)}}, "nested more than 100"),
        ({"info": {"a": np.array([None])}}, "more than plain data"),
    ],
)
def test_a_small_file_that_stands_for_too_much_is_refused(path, changes, cause):
    refused(rewrite(path, **changes), cause)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b"M\x57\x04t", b"J\xff\xff\xff\x7ft", "declares a tensor of 2,147,483,647 values"),
        (b"K\x65K\x0bK\x01", b"J\xff\xff\xff\x7fK\x0bK\x01", "declares a tensor of shape"),
        (b"}q\x00", b"}r\xff\xff\xff\x7f", "corrupt"),
    ],
)
def test_sizes_that_the_file_does_not_hold_are_refused(path, old, new, cause):
    bff.Results(np.zeros((101, 11, 1))).save(source := path.with_name("source.pt"))
    refused(repacked(source, path, lambda _, content: content.replace(old, new)), cause)


def test_an_archive_that_inflates_too_far_is_refused(path):
    def padded(name, content):
        return bytes(50 << 20) if name.endswith("data/0") else content

    refused(repacked(EXAMPLE, path, padded, zipfile.ZIP_DEFLATED), "declares 52,")


def test_a_flipped_bit_is_found_in_any_piece_of_a_long_member(path, rng):
    chain = rng.standard_normal((30_001, 20, 5))
    bff.Results(chain).save(path)
    np.testing.assert_array_equal(bff.Results.load(path).chain, chain)
    whole = path.read_bytes()
    for place in (5000, len(whole) // 2, len(whole) - 5000):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :])
        refused(path, "corrupt .*CRC")


def test_empty_numpy_fields(path):
    empty = {"qoi_index": np.empty(0, int), "qoi_log_likelihood": {"rdf": np.empty(0)}}
    assert bff.Results.load(rewrite(path, **empty)).qoi_log_likelihood["rdf"].shape == (0,)


def test_checksums_are_written_even_if_torch_was_told_not_to(path, example):
    torch.serialization.set_crc32_options(False)
    try:
        example.save(path)
        assert not torch.serialization.get_crc32_options()
    finally:
        torch.serialization.set_crc32_options(True)
    assert_same_run(bff.Results.load(path), example)


@pytest.mark.parametrize("action", ["SIG_IGN", "SIG_DFL"], ids=["disk full", "killed"])
def test_a_save_that_fails_midway_leaves_the_old_file(path, action):
    path.write_text("old")
    program = f"""
import resource, signal, bffresults
results = bffresults.Results.load({str(EXAMPLE)!r})
signal.signal(signal.SIGXFSZ, signal.{action})
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
results.save({str(path)!r})
"""
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=False
    )
    assert path.read_text() == "old"
    if action == "SIG_DFL":
        assert done.returncode == -signal.SIGXFSZ
    else:
        assert done.stderr.splitlines()[-1].endswith(f"File too large: {str(path)!r}")
        assert list(path.parent.iterdir()) == [path]


def test_modes_and_links(path, example):
    umask = os.umask(0o027)
    try:
        example.save(path)
    finally:
        os.umask(umask)
    assert stat.S_IMODE(path.stat().st_mode) == 0o640

    path.chmod(0o600)
    link = path.with_name("link.pt")
    link.symlink_to(path)
    run_of(water_chain()).save(link)
    assert link.is_symlink()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert bff.Results.load(path).names == ("theta_0", "theta_1")
    with pytest.raises(OSError, match="folder or a device"):
        example.save(path.parent)
