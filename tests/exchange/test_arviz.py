"""These run with ArviZ 0.x and with 1.x, whichever is installed."""

import arviz
import h5netcdf
import h5py
import numpy as np
import pytest
import torch
import xarray

import bffresults as bff
from tests.helpers import ROOT, assert_aligned, rich_run, run_of

from_arviz = bff.Results.from_arviz


def tree_of(**groups):
    return xarray.DataTree.from_dict(groups)


def dataset_of(data, name):
    return data[name].to_dataset() if isinstance(data, xarray.DataTree) else data[name]


@pytest.fixture
def posterior(rng):
    sample = ("chain", "draw")
    variables = {
        "mu": (sample, rng.standard_normal((3, 50))),
        "theta": ((*sample, "school", "day"), rng.standard_normal((3, 50, 2, 2))),
        "count": (sample, rng.integers(5, size=(3, 50))),
        "w": ((*sample, "q"), rng.standard_normal((3, 50, 3))),
    }
    coords = {
        "chain": range(3),
        "draw": range(50),
        "school": ["Choate", "St. Paul's"],
        "day": np.array(["2020-01-01", "2020-02-01"], "datetime64[ns]"),
        "size": ("school", [10.5, 20]),
        "q": [0.1, 0.1, 0.3],
    }
    return xarray.Dataset(variables, coords)


@pytest.fixture
def stats(posterior):
    return xarray.Dataset({"lp": -(posterior.mu**2), "diverging": posterior.mu > 1.5})


@pytest.fixture(params=["memory", "file"])
def there_and_back(request, tmp_path):
    def through_a_file(run):
        run.to_netcdf(tmp_path / "run.nc")
        return bff.Results.load(tmp_path / "run.nc")

    return through_a_file if request.param == "file" else lambda run: from_arviz(run.to_arviz())


def test_shapes_coordinates_and_divergences_survive(posterior, stats, tmp_path):
    run = from_arviz(tree_of(posterior=posterior, sample_stats=stats))
    assert run.names[:3] == ("mu", "theta[Choate,2020-01-01]", "theta[Choate,2020-02-01]")
    assert run.names[-4:] == ("count", "w[0]", "w[1]", "w[2]")
    np.testing.assert_array_equal(run[run.names[3]], posterior.theta[..., 1, 0].T.values.ravel())
    assert (run.divergences, abs(run.map["mu"])) == (stats.diverging.sum(), abs(posterior.mu).min())
    run.save(tmp_path / "run.pt")
    bff.Results.load(tmp_path / "run.pt").to_netcdf(tmp_path / "run.nc")
    for data in (run.to_arviz(), arviz.from_netcdf(tmp_path / "run.nc")):
        xarray.testing.assert_equal(dataset_of(data, "posterior"), posterior)
        xarray.testing.assert_equal(dataset_of(data, "sample_stats"), stats)
        assert (data.posterior["count"].dtype, data.sample_stats["diverging"].dtype) == (int, bool)
        assert from_arviz(data).names == run.names


def test_a_file_of_arvizs_own(posterior, stats, tmp_path):
    groups = {"posterior": posterior, "sample_stats": stats, "prior": posterior}
    data = arviz.InferenceData(**groups) if arviz.__version__ < "1" else tree_of(**groups)
    data.to_netcdf(str(tmp_path / "run.nc"))
    run = bff.Results.load(tmp_path / "run.nc")
    assert run.summary() == from_arviz(data).summary()
    assert (run.divergences, run.info) == (stats.diverging.sum(), {"left_out": ["prior"]})


@pytest.mark.parametrize(
    "encoding",
    [
        {},
        {"zlib": True, "chunksizes": (2, 70, 33)},
        {"zlib": True, "shuffle": False, "chunksizes": (1, 300, 64), "dtype": "float32"},
        {"zlib": True, "fletcher32": True},
        {"zlib": True, "dtype": "int16", "scale_factor": 0.01, "_FillValue": -9999},
    ],
)
def test_large_variables_are_read_as_xarray_reads_them(encoding, rng, tmp_path):
    values = rng.standard_normal((3, 500, 100))
    values[1, 2, 3] = np.nan
    data = xarray.Dataset({"x": (("chain", "draw", "k"), values)})
    data.to_netcdf(tmp_path / "run.nc", engine="h5netcdf", encoding={"x": encoding})
    expected = xarray.load_dataset(tmp_path / "run.nc", engine="h5netcdf").x.values
    np.testing.assert_array_equal(from_arviz(tmp_path / "run.nc").chain, expected.swapaxes(0, 1))


def test_coordinates_at_the_top_of_a_tree_and_a_lone_posterior(posterior, tmp_path):
    expected = from_arviz(posterior).names
    top = xarray.Dataset(coords={"school": posterior.school.values})
    tree = xarray.DataTree.from_dict({"/": top, "posterior": posterior.drop_vars("school")})
    for number, data in enumerate((tree, posterior)):
        data.to_netcdf(tmp_path / f"{number}.nc", engine="h5netcdf")
        assert from_arviz(data).names == from_arviz(tmp_path / f"{number}.nc").names == expected


def test_our_own_run_comes_back_whole(there_and_back):
    run = bff.Results.concat([rich_run(), rich_run(seed=1)])
    run = run.derive({"pair": lambda r: r.samples[:, :2]}, bounds={"pair[0]": (0, None)})
    back = there_and_back(run)
    for key in ("names", "derived_names", "specs", "prior", "qoi", "info", "groups", "nuisances"):
        assert getattr(back, key) == getattr(run, key)
    torch.testing.assert_close(back.chain, run.chain, rtol=1e-15, atol=0)
    np.testing.assert_array_equal(back.qoi_index, run.qoi_index)
    assert back._space.bounds == run._space.bounds
    assert list(back.sample_stats) == list(run.sample_stats)
    assert_aligned(back)


def test_a_netcdf_file_that_we_once_wrote():
    fixtures = ROOT / "tests" / "fixtures"
    run = bff.Results.load(fixtures / "version-2.nc")
    source = bff.Results.load(fixtures / "version-1-force-field.pt")
    assert run.names == (*source.names, "a/b")
    for key in ("specs", "prior", "qoi", "info"):
        assert getattr(run, key) == getattr(source, key)
    assert torch.equal(run.chain, source.chain)
    np.testing.assert_array_equal(run["a/b"], 2 * source["sigma O"])
    np.testing.assert_equal(run.qoi_log_likelihood, source.qoi_log_likelihood)


def test_a_float32_chain_keeps_every_bit(example, there_and_back):
    assert torch.equal(there_and_back(example).chain, example.chain)


def test_awkward_names(there_and_back, rng):
    names = ["ε [kJ/mol]", "chain", "draw", "chain_", " a\n", "b[1]", "lp", "", "."]
    run = run_of(rng.random((5, 2, 9)), names=names, sample_stats={"a/b": np.ones((5, 2, 3))})
    run = run.derive({"x/y": lambda r: r.samples[:, :2]})
    back = there_and_back(run)
    assert (back.map, list(back.sample_stats)) == (run.map, ["a/b"])


def test_arviz_1_gets_a_tree(monkeypatch):
    monkeypatch.setattr(arviz, "__version__", "1.3.0")
    tree = rich_run().to_arviz()
    assert (type(tree), set(tree.children)) == (xarray.DataTree, {"posterior", "sample_stats"})


def test_many_columns(there_and_back, rng):
    run = bff.Results.from_dict({"a long name": rng.random((2, 3, 100, 100))})
    assert there_and_back(run).names == run.names


def test_what_the_user_cuts_in_arviz_stays_aligned_and_is_not_stale():
    data = rich_run().to_arviz()
    posterior, stats = (dataset_of(data, name) for name in ("posterior", "sample_stats"))
    cut = posterior.assign(new=posterior["sigma O"]).sel(draw=slice(10, None), chain=[1, 4])
    back = from_arviz(tree_of(posterior=cut, sample_stats=stats))
    assert (back.chain.shape, back.derived_names) == ((30, 2, 3), ("twice", "new"))
    assert "converged" not in back.info["mcmc"]
    assert_aligned(back)
    some = from_arviz(data, variables=["sigma O", "charge O"])
    assert (some.names, some.specs) == (("sigma O", "charge O"), None)


def test_what_the_user_edits_in_arviz_is_believed():
    run = rich_run()
    posterior = dataset_of(run.to_arviz(), "posterior")
    assert from_arviz(posterior.isel(draw=slice(4, None, 3))).info == run.select(4, 3).info
    assert "thin" not in from_arviz(posterior.isel(draw=[0, 1, 5])).info["mcmc"]
    for name in ("charge O", "charge H", "sigma O"):
        back = from_arviz(posterior.assign({name: 10 * posterior[name]}))
        scales = [10 if other == name else 1 for other in run.names]
        np.testing.assert_allclose(back.samples, run.samples * scales)
        assert "converged" not in str(back.info)


@pytest.mark.filterwarnings("ignore")
def test_arviz_summarizes_and_plots_our_data(posterior, stats, example):
    # ArviZ itself fails on repeated labels, on dates, and on coordinates that label nothing.
    usual = posterior.drop_dims("q").drop_vars(["size", "day"])
    stan_like = from_arviz(tree_of(posterior=usual, sample_stats=stats))
    for run in (example.select(thin=5, walkers=range(4)), stan_like):
        data = run.to_arviz()
        table = arviz.summary(data, round_to="none")
        np.testing.assert_allclose(table["mean"].astype(float), run.samples.mean(0))
        ours = np.asarray(run.diagnostics(run.names))
        np.testing.assert_allclose(
            table[["r_hat", "ess_bulk"]].astype(float), ours[:, :2], rtol=1e-4
        )
        names = list(data.posterior.data_vars)[:2]
        assert arviz.plot_trace(data, var_names=names) is not None
        assert arviz.plot_pair(data, var_names=names) is not None


@pytest.mark.parametrize(
    ("attrs", "sign"),
    [
        ({"inference_library": "numpyro", "arviz_version": "0.22.0"}, -1),
        ({"inference_library": "numpyro", "arviz_version": "0.23.4"}, 1),
        ({"inference_library": "numpyro", "creation_library_version": "1.2.0"}, -1),
        ({"inference_library": "numpyro", "creation_library_version": "1.3.0"}, 1),
        ({"inference_library": "pymc", "arviz_version": "0.22.0"}, 1),
    ],
)
def test_numpyros_lp_was_the_potential_energy(posterior, stats, attrs, sign):
    recorded = stats.assign(lp=sign * stats.lp).assign_attrs(attrs)
    run = from_arviz(tree_of(posterior=posterior, sample_stats=recorded))
    np.testing.assert_array_equal(run.log_prob, stats.lp.T)


@pytest.mark.parametrize(
    ("library", "sign", "has_energy"),
    [("numpyro", -1, True), ("numpyro", -1, False), ("numpyro", 1, True), ("blackjax", 1, False)],
)
def test_pymc_stores_numpyros_potential_energy(posterior, stats, rng, library, sign, has_energy):
    recorded = stats.assign(lp=sign * stats.lp).assign_attrs(arviz_version="0.23.4")
    if has_energy:
        recorded["energy"] = rng.exponential(size=stats.lp.shape) - stats.lp
    marked = posterior.assign_attrs(inference_library=library, sampling_time=1.5)
    run = from_arviz(tree_of(posterior=marked, sample_stats=recorded))
    np.testing.assert_array_equal(run.log_prob, stats.lp.T)


def test_dimensions_in_another_order_and_variables_that_are_no_samples(posterior):
    expected = from_arviz(posterior).summary()
    odd = posterior.transpose("school", "draw", "day", "chain", "q").assign(fixed=("q", [1, 2, 3]))
    with pytest.warns(bff.BffResultsWarning, match="'fixed'.*left out"):
        np.testing.assert_array_equal(from_arviz(odd).summary(), expected)


def test_bad_data(posterior, tmp_path):
    reals = posterior[["mu", "theta"]]
    ragged = xarray.concat(
        [reals.isel(chain=[0]), reals.isel(chain=[1], draw=slice(30))], "chain", join="outer"
    )
    for data, message in (
        (tree_of(prior=posterior), "no posterior group, only 'prior'"),
        (ragged, "differ in length: 50 and 30"),
        (posterior.mean("chain"), "no numbers with the dimensions 'chain' and 'draw'"),
        (posterior.isel(draw=[]), "no samples"),
        ({"mu": [1]}, "from_dict"),
    ):
        with pytest.raises((ValueError, TypeError), match=message):
            from_arviz(data)
    path = tmp_path / "run.nc"
    from_arviz(posterior).to_netcdf(path)
    for content, cause in (
        (path.read_bytes()[:3000], "damaged"),
        (b"text", "not a NetCDF"),
        (b"", "empty"),
    ):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=f"run.nc: .*{cause}"):
            bff.Results.load(path)


def declared(path, shape, **storage):
    """A file whose variable ``x`` is yet to be written."""
    with h5netcdf.File(path, "w") as root:
        group = root.create_group("posterior")
        group.dimensions = dict(zip(("chain", "draw", "k"), shape, strict=True))
        group.create_variable("x", ("chain", "draw", "k"), float, **storage)
    return path


@pytest.mark.parametrize("storage", [{}, {"chunks": (1, 10, 10), "compression": "gzip"}])
def test_a_variable_that_is_declared_but_not_written(storage, tmp_path):
    path = declared(tmp_path / "run.nc", (4, 10**9, 10**6), **storage)
    if storage:
        with h5py.File(path, "a") as file:
            file["posterior/x"][0, 0, 0] = 1
    with pytest.raises(ValueError, match=r"run.nc: .*/posterior/x declares 32,000,000,000,000,000"):
        bff.Results.load(path)


def test_chunks_that_are_too_short_for_their_size(tmp_path):
    path = declared(tmp_path / "run.nc", (4, 10**4, 10**3), chunks=(1, 10**4, 10**3), compression=1)
    with h5py.File(path, "a") as file:
        for chain in range(4):
            file["posterior/x"].id.write_direct_chunk((chain, 0, 0), b"x")
    with pytest.raises(ValueError, match=r"run.nc: .*/posterior/x declares 320,000,000"):
        bff.Results.load(path)


def test_an_unlimited_dimension_that_is_far_longer_than_its_variable(tmp_path):
    path = declared(tmp_path / "run.nc", (4, None, 2))
    with h5py.File(path, "a") as file:
        file["posterior/draw"].resize((10**15,))
    with pytest.raises(ValueError, match=r"run.nc: .*/posterior/x declares"):
        bff.Results.load(path)


def test_gaps_and_the_best_compression_are_no_damage(tmp_path):
    path = declared(tmp_path / "run.nc", (4, 10**5, 2), chunks=(1, 10**5, 1), compression=9)
    with h5py.File(path, "a") as file:
        file["posterior/x"][..., 0] = 0
    assert bff.Results.load(path).chain.shape == (10**5, 4, 2)


def test_an_empty_axis_hides_no_huge_one(monkeypatch, posterior):
    def counted(size):
        assert size < 100
        return range(size)

    monkeypatch.setattr("bffresults.parameters.arrays.range", counted, raising=False)
    hollow = (("chain", "draw", "none", "many"), np.empty((3, 50, 0, 10**12)))
    assert from_arviz(posterior.assign(hollow=hollow)).names == from_arviz(posterior).names
    with pytest.raises(ValueError, match="no samples: 4 chains of 0 draws"):
        from_arviz(xarray.Dataset({"x": (("chain", "draw", "k"), np.empty((4, 0, 10**12)))}))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("{", "[" * 10**5, "nested more than 100 levels"),
        ('"info": {', '"info": {"x": ' + "[" * 98 + "]" * 98 + ",", "nested more than 100 levels"),
        ("{", "", "not valid JSON"),
        ('"sampled"', '"other"', "'sampled' is None"),
        ('"sampled": [', '"sampled": ["sigma O", ', "'sampled' repeats a name"),
        ('"specs": {', '"specs": "other.yaml", "x": {', "'specs' is 'other.yaml'"),
    ],
    ids=["very deep", "deep", "cut", "missing", "repeated", "a path"],
)
def test_a_damaged_attribute_of_ours(old, new, cause, tmp_path):
    rich_run().to_netcdf(tmp_path / "run.nc")
    with h5py.File(tmp_path / "run.nc", "a") as file:
        attrs = file["posterior"].attrs
        attrs["bffresults"] = attrs["bffresults"].replace(old, new, 1)
    with pytest.raises(ValueError, match=f"run.nc: .*attribute 'bffresults' .*{cause}"):
        bff.Results.load(tmp_path / "run.nc")
