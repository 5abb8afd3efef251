"""One chain in CmdStan's CSV: settings in comments, a row of names, and a row for each draw."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..errors import UnreadableError, quoted
from .atomic import PathLike

# A spreadsheet quotes a comment that holds a comma.
COMMENT = ("#", '"#')
SETTING = re.compile(r"#\s*(\w+)\s*=\s*([^\s,;]*)")
# Columns that only a table of several chains has, as cmdstanpy and R's posterior write it.
STACKED = {"chain__", ".chain"}
# Stan counts in 32 bits. Indices that multiply to more take at least 11 characters.
MAX_COUNT, LONG_INDICES = 2**31 - 1, re.compile(r"\.[.\d]{10,}")
LEAST = {"num_samples": 0, "num_warmup": 0, "thin": 1}


@dataclass(frozen=True)
class StanChain:
    settings: dict[str, str]
    columns: list[str]
    draws: np.ndarray
    """``(draws, columns)``, after warmup."""
    is_cut: bool
    """Whether a last, half-written row was left out."""


def read_cmdstan(path: PathLike) -> StanChain:
    lines = Path(path).expanduser().read_text("utf-8-sig", "replace").split("\n")
    numbers = [
        number
        for number, line in enumerate(lines)
        if not line.startswith(COMMENT) and line.lstrip(", \t")
    ]
    if not numbers:
        raise UnreadableError("it has only comments" if any(lines) else "the file is empty")
    header, *rows = numbers
    settings: dict[str, str] = {}
    for match in filter(None, map(SETTING.search, lines[:header])):
        settings.setdefault(match[1], match[2])
    columns = [name.strip('" ') for name in lines[header].split(",")]
    _require_mcmc(settings, columns)
    _require_possible_counts(settings, columns)

    warmup = _warmup_rows(settings, columns, lines, header, rows)
    if rows and len(rows) <= warmup:
        raise UnreadableError(f"its {len(rows):,} rows are all warmup, so it has no draws yet")
    rows = rows[warmup:]
    # A row without a line end may have lost digits, unless it completes the run.
    is_cut = bool(rows) and rows[-1] == len(lines) - 1
    if is_cut and len(rows) >= _saved(settings, "num_samples"):
        is_cut = lines[-1].count(",") < len(columns) - 1 or lines[-1].endswith(",")
    if not (rows := rows[: len(rows) - is_cut]):
        raise UnreadableError("it names its columns, but has no draws")
    return StanChain(settings, columns, _parsed(lines, rows, columns), is_cut)


def _require_mcmc(settings: dict[str, str], columns: list[str]) -> None:
    method = settings.get("method", "sample")
    if method not in ("sample", "sampling"):
        raise UnreadableError(f"it is the output of Stan's method {method!r}, not of MCMC")
    if "lp__" not in columns or "accept_stat__" not in columns:
        cause = "it is not MCMC output of CmdStan, which has the columns 'lp__' and 'accept_stat__'"
        if any("\0" in name or "\ufffd" in name for name in columns):
            raise UnreadableError("it is not UTF-8 text. If it is compressed, unpack it first")
        if re.match(r'lp__"?[;\t]', columns[0]):
            cause = "its columns are not separated by commas. Use the file as CmdStan wrote it"
        raise UnreadableError(f"{cause}; found {quoted(name[:30] for name in columns)}")
    if STACKED & set(columns):
        raise UnreadableError("it is a table of several chains. Pass CmdStan's own files")
    count = sum(not name.endswith("__") for name in columns) // 3
    if count and columns[-count:] == [f"g_{name}" for name in columns[-3 * count : -2 * count]]:
        raise UnreadableError(
            "it is a diagnostic file, whose values are unconstrained. Pass the output file"
        )


def _require_possible_counts(settings: dict[str, str], columns: list[str]) -> None:
    for key, least in LEAST.items():
        if (text := settings.get(key, "")).isdecimal() and not least <= float(text) <= MAX_COUNT:
            raise UnreadableError(f"its {key} is {text:.30}, outside {least} to {MAX_COUNT:,}")
    for name in filter(LONG_INDICES.search, columns):
        if math.prod(map(float, re.findall(r"\.(\d+)", name))) > MAX_COUNT:
            raise UnreadableError(
                f"its column {name[:60]!r} declares an array of more than {MAX_COUNT:,} values"
            )


def _warmup_rows(
    settings: dict[str, str], columns: list[str], lines: list[str], header: int, rows: list[int]
) -> int:
    """Those before the end of adaptation; without that mark, as many as the settings say."""
    for count, (before, row) in enumerate(zip([header, *rows], [*rows, len(lines)], strict=True)):
        if row > before + 1 and "Adaptation terminated" in "".join(lines[before + 1 : row]):
            return count
    # The fixed-parameter sampler has no warmup, whatever its settings say.
    is_saved = settings.get("save_warmup", "0").lower() in ("1", "true") and "stepsize__" in columns
    return _saved(settings, "num_warmup" if "num_warmup" in settings else "warmup") * is_saved


def _saved(settings: dict[str, str], key: str) -> int:
    return -(-int(settings.get(key, 0)) // int(settings.get("thin", 1)))


def _parsed(lines: list[str], rows: list[int], columns: list[str]) -> np.ndarray:
    import pyarrow.csv

    body = [lines[row] for row in rows]
    for row, line in zip(rows, body, strict=True):
        if (count := line.count(",") + 1) != len(columns):
            raise UnreadableError(f"line {row + 1} has {count} values for {len(columns)} columns")
    # Arrow is slow on many columns, so it gets every value on a line of its own.
    values = "\n".join([*body, ""]).encode().replace(b",", b"\n")
    try:
        table = pyarrow.csv.read_csv(
            pyarrow.BufferReader(values),
            pyarrow.csv.ReadOptions(column_names=["value"], use_threads=len(values) > 2**20),
            pyarrow.csv.ParseOptions(ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types={"value": "float64"}, null_values=[]),
        )
    except pyarrow.ArrowInvalid as error:
        raise UnreadableError(_first_bad_value(body, rows, columns) or str(error)) from None
    # Arrow's own to_numpy imports pandas, which takes longer than most files do.
    return np.from_dlpack(table["value"].combine_chunks()).reshape(len(rows), len(columns))


def _first_bad_value(body: list[str], rows: list[int], columns: list[str]) -> str:
    for row, line in zip(rows, body, strict=True):
        if line.startswith(columns[0]):
            return f"a second chain begins in line {row + 1}. Pass each chain's own file"
        for name, value in zip(columns, line.split(","), strict=True):
            try:
                float(value.strip('"'))
            except ValueError:
                return f"line {row + 1} has {value[:30]!r} in {name!r}, which is not a number"
    return ""
