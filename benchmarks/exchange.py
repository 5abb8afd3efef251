"""Time the readers beside those of ArviZ and emcee.

python -m benchmarks.exchange [--only TEXT]
"""

import tempfile
from pathlib import Path

import arviz
import emcee
import h5py
import numpy as np

import bffresults as bff

from . import timing
from .workloads import autoregressive, metropolis

STAN_STATS = "lp__,accept_stat__,stepsize__,treedepth__,n_leapfrog__,divergent__,energy__"
STAN_HEADER = """\
# model = toy_model
# method = sample (Default)
#   sample
#     num_samples = {draws}
#     num_warmup = 1000 (Default)
#     save_warmup = 0 (Default)
#     thin = 1 (Default)
"""


def cmdstan(folder, draws, columns, digits=6):
    chain, log_prob = autoregressive(draws, 4, columns, np.float64)
    names = ",".join(f"x.{index + 1}" for index in range(columns))
    header = f"{STAN_HEADER.format(draws=draws)}{STAN_STATS},{names}\n# Adaptation terminated"
    paths = [str(folder / f"output_{number}.csv") for number in range(4)]
    for path, states, heights in zip(paths, chain.swapaxes(0, 1), log_prob.T, strict=True):
        stats = np.tile([0.9, 0.5, 3, 7, 0], (draws, 1))
        rows = np.column_stack([heights, stats, 1 - heights, states])
        np.savetxt(path, rows, f"%.{digits}g", ",", header=header, comments="")
    return lambda: bff.Results.load(paths), lambda: arviz.from_cmdstan(paths)


def hdf5(folder, steps, walkers, dim):
    chain, log_prob = metropolis(steps, walkers, dim, np.float64)
    backend = emcee.backends.HDFBackend(folder / "run.h5")
    backend.reset(walkers, dim)
    backend.grow(steps, None)
    with h5py.File(backend.filename, "a") as file:
        file["mcmc/chain"][:], file["mcmc/log_prob"][:] = chain, log_prob
        file["mcmc"].attrs["iteration"] = steps
    return (
        lambda: bff.Results.load(backend.filename),
        lambda: (backend.get_chain(), backend.get_log_prob()),
    )


def netcdf(folder, draws, variables, size):
    chain, log_prob = autoregressive(draws, 4, variables * size, np.float64)
    arrays = np.split(chain.swapaxes(0, 1), variables, axis=2)
    posterior = {f"x{n}": array.squeeze() for n, array in enumerate(arrays)}
    stats = {"lp": log_prob.T, "diverging": log_prob.T > 0}
    path = str(folder / f"{draws}-{variables}-{size}.nc")
    arviz.from_dict(posterior, sample_stats=stats).to_netcdf(path)

    def eagerly():
        with arviz.rc_context({"data.load": "eager"}):
            return arviz.from_netcdf(path)

    return lambda: bff.Results.load(path), eagerly


FILES = {
    "CmdStan, 1,000 × 4 × 10": (cmdstan, 1000, 10),
    "CmdStan, 1,000 × 4 × 1,000": (cmdstan, 1000, 1000),
    "CmdStan, 1,000 × 4 × 1,000, 17 digits": (cmdstan, 1000, 1000, 17),
    "CmdStan, 50,000 × 4 × 20": (cmdstan, 50_000, 20),
    "CmdStan, 100 × 4 × 20,000": (cmdstan, 100, 20_000),
    "emcee, 200 × 8 × 3": (hdf5, 200, 8, 3),
    "emcee, 5,000 × 32 × 5": (hdf5, 5000, 32, 5),
    "emcee, 10,000 × 100 × 20": (hdf5, 10_000, 100, 20),
    "NetCDF, 1,000 × 4 × 10 scalars": (netcdf, 1000, 10, 1),
    "NetCDF, 1,000 × 4 × 200 scalars": (netcdf, 1000, 200, 1),
    "NetCDF, 2,000 × 4 × 2 arrays of 1,000": (netcdf, 2000, 2, 1000),
}


def main():
    (files,) = timing.chosen(timing.command_line(__doc__, device=None).parse_args().only, FILES)
    rows = {}
    for name, (write, *size) in timing.progress(files):
        with tempfile.TemporaryDirectory() as folder:
            ours, peer = write(Path(folder), *size)
            rows[name] = timing.with_speed_up(timing.race({timing.OURS: ours, "peer": peer}))
    timing.print_setting(("torch", "arviz", "emcee", "h5py", "pyarrow", "xarray"))
    timing.print_table(rows)


if __name__ == "__main__":
    main()
