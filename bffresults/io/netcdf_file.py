"""ArviZ's NetCDF files: a group for each of its datasets."""

import io
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ..errors import optional
from .atomic import PathLike, replacing
from .torch_file import UnreadableError

PACKAGES = ("xarray", "h5netcdf", "h5py")


def read_netcdf(path: PathLike, wanted: Iterable[str]) -> dict[str, Any]:
    """name → dataset for the groups that are wanted, and None for the others."""
    xarray, h5netcdf, _ = (optional(name, "Reading NetCDF", *PACKAGES) for name in PACKAGES)
    file = Path(path).expanduser()
    with file.open("rb") as stream:
        if not stream.read(1):
            raise UnreadableError("the file is empty")
    try:
        with h5netcdf.File(file, "r", decode_vlen_strings=True, phony_dims="access") as root:

            def dataset(group: str | None) -> Any:
                store = xarray.backends.H5NetCDFStore(root, group)
                return xarray.open_dataset(store, decode_timedelta=True).load()

            groups = {name: dataset(name) if name in wanted else None for name in root.groups}
            if not root.variables:
                return groups
            top = dataset(None)
    except (OSError, KeyError, RuntimeError) as error:
        raise UnreadableError(f"it is not a NetCDF-4 file, or a damaged one ({error})") from error
    # A tree stores the coordinates that its groups share at the top.
    shared = {name: data and data.assign_coords(top.coords) for name, data in groups.items()}
    return shared or {"posterior": top}


def write_netcdf(path: PathLike, groups: Mapping[str, Any]) -> None:
    xarray, h5netcdf, _ = (optional(name, "Writing NetCDF", *PACKAGES) for name in PACKAGES)
    # HDF5 does not recover from a full disk, so it never sees one.
    memory = io.BytesIO()
    with h5netcdf.File(memory, "w") as root:
        for name, dataset in groups.items():
            dataset.dump_to_store(xarray.backends.H5NetCDFStore(root, name, mode="w"))
    with replacing(path) as stream:
        stream.write(memory.getbuffer())
