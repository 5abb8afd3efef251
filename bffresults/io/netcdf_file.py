"""ArviZ's NetCDF files: a group for each of its datasets."""

import io
import math
import zlib
from collections.abc import Iterable, Mapping
from typing import Any

from ..errors import UnreadableError, optional
from .atomic import PathLike, replacing
from .hdf5 import filled_file, inflated, require_written

PACKAGES = ("xarray", "h5netcdf", "h5py")
PARALLEL_VALUES = 100_000
# NetCDF allows gaps, which read as the fill value. A large variable must not be mostly gaps.
SMALL_BYTES, WRITTEN_SHARE = 100_000, 0.1


def read_netcdf(path: PathLike, wanted: Iterable[str]) -> dict[str, Any]:
    """name → dataset for the groups that are wanted, and None for the others."""
    xarray, h5netcdf, h5py = (optional(name, "Reading NetCDF", *PACKAGES) for name in PACKAGES)
    file = filled_file(path)
    try:
        with (
            h5netcdf.File(file, "r", decode_vlen_strings=True, phony_dims="access") as root,
            h5py.File(file, "r") as raw,
        ):

            def dataset(group: Any) -> Any:
                # xarray.open_dataset is slower: it also asks how each variable is stored.
                stored = raw[group.name]
                variables = {
                    name: (item.dimensions, _values(item, stored.get(name)), _attributes(item))
                    for name, item in group.variables.items()
                }
                encoded = xarray.Dataset(variables, attrs=_attributes(group))
                return xarray.decode_cf(encoded, decode_timedelta=True).load()

            groups = {name: dataset(root[name]) if name in wanted else None for name in root.groups}
            if not root.variables:
                return groups
            top = dataset(root)
    except (OSError, KeyError, RuntimeError, zlib.error) as error:
        raise UnreadableError(f"it is not a NetCDF-4 file, or a damaged one ({error})") from error
    # A tree stores the coordinates that its groups share at the top.
    shared = {name: data and data.assign_coords(top.coords) for name, data in groups.items()}
    return shared or {"posterior": top}


def _values(variable: Any, stored: Any) -> Any:
    # Along an unlimited dimension, a variable is filled up to the length of the longest.
    shape = tuple(map(int, variable.shape))
    if math.prod(shape) * stored.dtype.itemsize > SMALL_BYTES:
        require_written(stored, shape, WRITTEN_SHARE)
    is_large = stored.size > PARALLEL_VALUES and stored.shape == shape
    values = inflated(stored) if is_large else None
    return variable[...] if values is None else values


def _attributes(item: Any) -> dict[str, Any]:
    return {
        key: value.decode(errors="replace") if isinstance(value, bytes) else value
        for key, value in item.attrs.items()
    }


def write_netcdf(path: PathLike, groups: Mapping[str, Any]) -> None:
    xarray, h5netcdf, _ = (optional(name, "Writing NetCDF", *PACKAGES) for name in PACKAGES)
    # HDF5 does not recover from a full disk, so it never sees one.
    memory = io.BytesIO()
    with h5netcdf.File(memory, "w") as root:
        for name, dataset in groups.items():
            dataset.dump_to_store(xarray.backends.H5NetCDFStore(root, name, mode="w"))
    with replacing(path) as stream:
        stream.write(memory.getbuffer())
