"""Every way into a ``Results`` from a file or from another program."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import opening
from ..io.atomic import PathLike
from ..io.netcdf_file import read_netcdf
from ..io.results_file import read_results
from ..io.torch_file import is_archive
from ..parameters.specs import Specs
from ..tensors import Device, requested_device
from . import datasets, ensemble
from .checkpoint import checkpoint_arguments
from .stan import cmdstan_arguments
from .variables import dict_arguments

if TYPE_CHECKING:
    from ..results import Results

NETCDF_SUFFIXES, EMCEE_SUFFIXES = (".nc", ".nc4", ".netcdf"), (".h5", ".hdf5", ".hdf")
Bounds = Mapping[str, Any] | None


def load(
    cls: type["Results"], fn_in: PathLike | Sequence[PathLike], device: Device = "auto"
) -> "Results":
    """Open a run: a ``results.pt``, emcee's ``.h5``, ArviZ's ``.nc``, or CmdStan's ``.csv``.

    The chains of CmdStan may be a list of files or a pattern. No code in a file runs.
    """
    requested_device(device)
    paths = [fn_in] if isinstance(fn_in, str | os.PathLike) else list(fn_in)
    suffixes = {Path(path).suffix.lower() for path in paths}
    if len(paths) != 1 and suffixes != {".csv"}:
        raise ValueError(
            f"Expected one file, or the CSV files of CmdStan's chains; got {len(paths)} files. To "
            "join runs, open each and use Results.concat."
        )
    path, (suffix,) = paths[0], suffixes
    # save() writes an archive under any name.
    if suffix != ".pt" and not is_archive(path):
        if suffix == ".csv":
            return from_cmdstan(cls, paths, device=device)
        if suffix in NETCDF_SUFFIXES:
            return from_arviz(cls, path, device=device)
        if suffix in EMCEE_SUFFIXES:
            return from_emcee(cls, path, device=device)
    with opening(path):
        return cls._sharing(read_results(path), device)


def from_checkpoint(
    cls: type["Results"],
    /,
    path: PathLike,
    specs: Any = None,
    nuisances: Sequence[str] | None = None,
    *,
    device: Device = "auto",
) -> "Results":
    """What a running or killed ``bff learn`` has sampled so far.

    Args:
        path: its ``mcmc.ckpt``.
        specs: the specs that it was started with; others are refused.
        nuisances: the QoIs whose noise it learns. Needed only if that is some, but not all.
    """
    requested_device(device)
    read = None if specs is None else Specs(specs)
    with opening(path):
        return cls._sharing(checkpoint_arguments(path, read, nuisances), device)


def from_emcee(
    cls: type["Results"],
    /,
    source: Any,
    names: Iterable[str] | None = None,
    *,
    group: str | None = None,
    device: Device = "auto",
    **options: Any,
) -> "Results":
    """Every saved step, burn-in too, with the blobs in ``sample_stats``.

    Args:
        source: a sampler, a backend, or an HDF5 file, which a sampler may be writing.
        names: by default the sampler's ``parameter_names``, else ``theta_0…``.
        group: the backend's ``name``, if the file holds several runs.
        options: further arguments of ``Results``, such as ``bounds``, ``specs`` or ``info``.
    """
    requested_device(device)
    if options.keys() & {"discard", "thin", "flat"}:
        raise TypeError("from_emcee reads every step. Follow it with .select(discard, thin).")
    path, group = ensemble.file_of(source, group)
    is_named = names is not None or options.get("specs") is not None
    naming = {"names": names} if is_named else ensemble.own_names(source)
    with opening(path):
        arguments = ensemble.emcee_arguments(source, path, group)
        return cls._sharing(arguments | naming | options, device)


def from_cmdstan(
    cls: type["Results"],
    /,
    paths: PathLike | Iterable[PathLike],
    *,
    variables: Iterable[str] | None = None,
    bounds: Bounds = None,
    truncate: bool = False,
    device: Device = "auto",
) -> "Results":
    """The draws after warmup, with a walker for each chain and ``beta.1`` as ``beta[1]``.

    Args:
        paths: the CSV file of each chain, a folder of them, or a pattern such as ``"out_*.csv"``.
        variables: those to keep, such as ``["mu", "beta"]``; by default all.
        bounds: column or array → (lower, upper). The files do not hold the model's.
        truncate: cut chains of unequal length, as those of a running job, to the shortest.
    """
    requested_device(device)
    return cls._sharing(cmdstan_arguments(paths, variables, truncate) | {"bounds": bounds}, device)


def from_arviz(
    cls: type["Results"],
    /,
    data: Any,
    *,
    variables: Iterable[str] | None = None,
    bounds: Bounds = None,
    device: Device = "auto",
) -> "Results":
    """The groups ``posterior`` and ``sample_stats``. ``info["left_out"]`` names any others.

    Args:
        data: an ``InferenceData`` of ArviZ 0.x, a ``DataTree`` of 1.x, or a NetCDF file.
        variables: those to keep; by default all.
        bounds: column or array → (lower, upper).
    """
    requested_device(device)
    path = data if isinstance(data, str | os.PathLike) else None
    with opening(path):
        groups = datasets.groups_of(data) if path is None else read_netcdf(path, datasets.GROUPS)
        arguments = datasets.arviz_arguments(groups, variables)
        arguments["bounds"] = {**arguments.get("bounds", {}), **(bounds or {})}
        return cls._sharing(arguments, device)


def from_dict(
    cls: type["Results"],
    /,
    samples: Mapping[str, Any],
    log_prob: Any = None,
    *,
    divergences: Any = None,
    sample_stats: Mapping[str, Any] | None = None,
    device: Device = "auto",
    **options: Any,
) -> "Results":
    """From name → ``(chains, draws, ...)``. The columns of an array count from 0, as ``beta[0]``.

    Args:
        log_prob: ``(chains, draws)``. Without it there is no MAP.
        divergences: flags ``(chains, draws)``, or Pyro's ``diagnostics()["divergences"]``.
        sample_stats: name → ``(chains, draws, ...)``, such as NumPyro's extra fields. Its
            ``diverging`` and ``potential_energy`` stand in for the two arguments above.
        options: further arguments of ``Results``, such as ``bounds`` or ``info``.
    """
    arguments = dict_arguments(samples, log_prob, divergences, sample_stats)
    return cls._sharing(arguments | options, device)
