"""The options that say which part of which run a command reads."""

import dataclasses
import functools
import inspect
import itertools
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import bffresults

from ..errors import listing

if TYPE_CHECKING:
    from .. import Results, Verdict


def _option(text: str, *flags: str, metavar: str | None = None) -> Any:
    return typer.Option(*flags, help=text, metavar=metavar)


@dataclasses.dataclass(frozen=True)
class Part:
    """What the options keep of a file."""

    results: "Results"
    discard: int
    thin: int
    walkers: Sequence[int]

    def remarks(self, verdict: "Verdict") -> list[str]:
        """The verdict counts within the part, and the options count within the file."""
        remarks, advised = [], verdict.selection or {}
        named = sorted({walker for problem in verdict.problems for walker in problem.walkers})
        if named != (own := [self.walkers[walker] for walker in named]):
            remarks.append(
                f"In the file, walker {listing(named, 12)} is walker {listing(own, 12)}."
            )
        if advised:
            discard = self.discard + self.thin * advised.get("discard", 0)
            kept = [self.walkers[w] for w in advised.get("walkers", range(len(self.walkers)))]
            options = [f"--discard {discard}"] * bool(discard)
            options += [f"--thin {self.thin}"] * (self.thin > 1)
            if "walkers" in advised or isinstance(self.walkers, list):
                options.append(f"--walkers {_ranges(kept)}")
            remarks.append(f"On the command line, that is: {' '.join(options)}")
        return remarks


@dataclasses.dataclass(frozen=True)
class Reading:
    discard: Annotated[
        str, _option("Saved steps to drop at the start, or auto for the burn-in.", metavar="N")
    ] = "0"
    thin: Annotated[int, _option("Keep one step in so many.", metavar="N")] = 1
    walkers: Annotated[
        str | None, _option("The walkers to keep, from 0, as in 0,2,5-9.", metavar="LIST")
    ] = None
    group: Annotated[str | None, _option("The run in an emcee file that holds several.")] = None
    specs: Annotated[Path | None, _option("The specs.yaml of BFF's checkpoint.")] = None
    nuisance: Annotated[
        list[str] | None, _option("A QoI whose noise the checkpoint learns; may be repeated.")
    ] = None
    truncate: Annotated[bool, _option("Cut Stan's chains to the shortest.", "--truncate")] = False
    device: Annotated[str, _option("auto, cpu or cuda:N.")] = "auto"

    def run(self, files: Sequence[Path]) -> Part:
        discard, walkers = _read_discard(self.discard), _read_walkers(self.walkers)
        whole = self._open(files)
        steps, count, _ = whole.chain.shape
        if (discard, self.thin, walkers) == (0, 1, None):
            return Part(whole, 0, 1, range(count))
        try:
            late = whole.select(discard, walkers=walkers)
            results = late if self.thin == 1 else late.select(thin=self.thin)
        except ValueError as error:
            raise ValueError(f"{files[0]}: {error}") from None
        dropped = steps - len(late.chain)
        if discard == "auto":
            print(f"{files[0]}: discarded {dropped:,} of {steps:,} steps.", file=sys.stderr)
        return Part(results, dropped, self.thin, walkers or range(count))

    def _open(self, files: Sequence[Path]) -> "Results":
        from ..exchange.importing import NETCDF_SUFFIXES

        reader, suffixes = bffresults.Results, [file.suffix.lower() for file in files]
        results: Results
        if suffixes == [".ckpt"]:
            nuisances = self.nuisance or None
            results = reader.from_checkpoint(files[0], self.specs, nuisances, device=self.device)
        elif (
            self.group is not None
            and len(files) == 1
            and suffixes[0] not in (".pt", *NETCDF_SUFFIXES)
        ):
            results = reader.from_emcee(files[0], group=self.group, device=self.device)
        elif self.truncate and set(suffixes) == {".csv"}:
            results = reader.from_cmdstan(files, truncate=True, device=self.device)
        else:
            results = reader.load(files, self.device)
        return results


def reads_runs(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options of ``Reading`` in the place of its argument ``reading``."""
    shared = inspect.signature(Reading).parameters

    @functools.wraps(command)
    def with_options(**arguments: Any) -> None:
        reading = Reading(**{name: arguments.pop(name) for name in shared})
        command(reading=reading, **arguments)

    own = [
        item for item in inspect.signature(command).parameters.values() if item.name != "reading"
    ]
    every = [*own, *shared.values()]
    with_options.__signature__ = inspect.Signature(every)  # type: ignore[attr-defined]
    with_options.__annotations__ = {item.name: item.annotation for item in every}
    return with_options


def _read_discard(text: str) -> int | str:
    if text.lower() != "auto" and not text.isdecimal():
        raise ValueError(f"--discard must be a whole number from 0 up, or auto; got {text!r}.")
    return int(text) if text.isdecimal() else "auto"


def _read_walkers(text: str | None) -> list[int] | None:
    if text is None:
        return None
    walkers: list[int] = []
    for item in re.split(r"\s*,\s*|\s+", text.strip("[] ,")):
        ends = re.fullmatch(r"(\d{1,7})(?:-(\d{1,7}))?", item)
        if not ends or int(ends[2] or ends[1]) < int(ends[1]):
            raise ValueError(f"--walkers must list those to keep, as in 0,2,5-9; got {text!r}.")
        walkers += range(int(ends[1]), int(ends[2] or ends[1]) + 1)
    return walkers


def _ranges(numbers: Sequence[int]) -> str:
    stretches = itertools.groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])
    runs = ([number for _, number in stretch] for _, stretch in stretches)
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
