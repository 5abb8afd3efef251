"""One function for each command."""

import shutil
import sys
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import bffresults

from ..draws import options
from ..errors import quoted
from ..plots import options as plotting
from .source import Part, Reading, reads_runs

if TYPE_CHECKING:
    from .. import Table, Verdict

NOT_CONVERGED = 1


class Format(str, Enum):
    text = "text"
    yaml = "yaml"
    json = "json"
    csv = "csv"
    markdown = "markdown"
    latex = "latex"


class VerdictFormat(str, Enum):
    text = "text"
    yaml = "yaml"
    json = "json"


Files = Annotated[
    list[Path],
    typer.Argument(
        help="A results.pt, emcee's .h5, ArviZ's .nc, BFF's .ckpt, or CmdStan's .csv files.",
        show_default=False,
    ),
]
TableFormat = Annotated[
    Format, typer.Option("--format", "-f", case_sensitive=False, help="How to print.")
]
PlottedNames = Annotated[
    list[str] | None, typer.Option("--name", help="A parameter to plot; may be repeated.")
]

app = typer.Typer(
    help="Summarize, judge, plot, compare and convert Bayesian runs, and draw parameter sets.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"bffresults {bffresults.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    pass


@app.command()
@reads_runs
def summary(files: Files, reading: Reading, output: TableFormat = Format.text) -> None:
    """Print each parameter's summary, and the verdict on the run."""
    part = reading.run(files)
    _print_table(part.results.summary(), output)
    # In the other formats, standard output holds nothing but the table.
    stream = sys.stdout if output is Format.text else sys.stderr
    print(f"\n{_verdict_text(part.results.check(), part)}", file=stream)


@app.command()
@reads_runs
def diagnostics(
    files: Files,
    reading: Reading,
    name: Annotated[
        list[str] | None, typer.Option(help="A parameter to diagnose; may be repeated.")
    ] = None,
    output: TableFormat = Format.text,
) -> None:
    """Print R-hat and the bulk and tail effective sample sizes."""
    _print_table(reading.run(files).results.diagnostics(name or None), output)


@app.command()
@reads_runs
def check(
    files: Files,
    reading: Reading,
    rhat_tol: Annotated[
        float | None, typer.Option(help="Largest R-hat; by default the run's own.")
    ] = None,
    ess_min: Annotated[
        float | None, typer.Option(help="Smallest ESS; by default the run's own.")
    ] = None,
    output: Annotated[
        VerdictFormat, typer.Option("--format", "-f", case_sensitive=False, help="How to print.")
    ] = VerdictFormat.text,
) -> None:
    """Judge the run. Exit with 0 if it converged, 1 if not, 2 on an error."""
    from ..io.json_file import json_text
    from ..io.yaml_file import yaml_text

    part = reading.run(files)
    verdict = part.results.check(rhat_tol, ess_min)
    if output is VerdictFormat.text:
        print(_verdict_text(verdict, part))
    else:
        print((json_text if output is VerdictFormat.json else yaml_text)(verdict.to_dict()), end="")
    raise typer.Exit(0 if verdict else NOT_CONVERGED)


@app.command()
@reads_runs
def draw(
    files: Files,
    reading: Reading,
    n: Annotated[
        int, typer.Option("-n", "--n", help="Sets after the mean and the MAP.")
    ] = options.COUNT,
    distribution: Annotated[
        str, typer.Option(help=", ".join(options.DISTRIBUTIONS) + ".")
    ] = options.DISTRIBUTION,
    confidence: Annotated[
        float, typer.Option(help="Mass of the intervals that uniform fills.")
    ] = options.CONFIDENCE,
    seed: Annotated[int | None, typer.Option(help="Makes the draw repeatable.")] = None,
    include_mean: Annotated[
        bool, typer.Option("--include-mean", help="Put the mean first.")
    ] = False,
    include_map: Annotated[bool, typer.Option("--include-map", help="Put the MAP next.")] = False,
    implicit: Annotated[
        bool, typer.Option("--implicit", help="Give the implicit charges too.")
    ] = False,
    decimals: Annotated[
        int | None, typer.Option(help="Round the charges, keeping the constraints.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option("--out", "--output", "-o", help="Write YAML for bff validate here."),
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace the file of --out.")
    ] = False,
    output: TableFormat = Format.text,
) -> None:
    """Draw parameter sets to simulate."""
    from ..display.sets import sets_text

    if out is not None:
        _protect(files, out)
    sets = reading.run(files).results.draw(
        n,
        distribution=distribution,
        confidence=confidence,
        seed=seed,
        include_mean=include_mean,
        include_map=include_map,
        implicit=implicit,
        decimals=decimals,
        fn_out=out,
        overwrite=overwrite,
    )
    print(sets_text(sets, ["mean"] * include_mean + ["map"] * include_map, output.value), end="")


@app.command()
@reads_runs
def report(
    files: Files,
    reading: Reading,
    out: Annotated[
        Path | None,
        typer.Option(
            "--out", "--output", "-o", help="By default NAME-report.html, beside the run."
        ),
    ] = None,
    name: PlottedNames = None,
    title: Annotated[str | None, typer.Option(help="By default the file's name.")] = None,
) -> None:
    """Write the verdict, the tables and the figures as one HTML file."""
    part = reading.run(files)
    path = out or _beside(files, "report.html")
    part.results.write_report(path, names=name or None, title=title or files[0].name)
    print(f"{_verdict_text(part.results.check(), part)}\nWrote {path}")


@app.command()
@reads_runs
def plot(
    files: Files,
    reading: Reading,
    out: Annotated[
        Path | None,
        typer.Option(
            "--out", "--output", "-o", help="A folder; by default NAME-figures, beside the run."
        ),
    ] = None,
    figure: Annotated[
        list[str] | None, typer.Option(help=", ".join(plotting.FIGURES) + "; may be repeated.")
    ] = None,
    name: PlottedNames = None,
    formats: Annotated[
        list[str] | None,
        typer.Option(
            "--format",
            "-f",
            help=", ".join(plotting.FORMATS) + "; may be repeated. By default png and pdf.",
        ),
    ] = None,
    dpi: Annotated[float, typer.Option(help="Dots per inch of a PNG.")] = plotting.DPI,
) -> None:
    """Write the figures as files."""
    written = reading.run(files).results.write_figures(
        out or _beside(files, "figures"),
        figures=figure or None,
        names=name or None,
        formats=formats or plotting.DEFAULT_FORMATS,
        dpi=dpi,
    )
    print(*written, sep="\n")


@app.command()
@reads_runs
def compare(
    runs: Annotated[
        list[Path],
        typer.Argument(
            help="A file for each run; for CmdStan's chains, a pattern in quotes.",
            show_default=False,
        ),
    ],
    reading: Reading,
    output: TableFormat = Format.text,
) -> None:
    """Print how each parameter shifts and widens from the first run to the others."""
    opened = [reading.run([path]).results for path in runs]
    for labels in ([path.stem for path in runs], list(map(str, runs)), None):
        if labels is None or len(set(labels)) == len(runs):
            break
    _print_table(bffresults.compare(opened, labels=labels), output)
    for path, results in zip(runs, opened, strict=True):
        if not (verdict := results.check()):
            print(f"Warning: {path} fails the check. {verdict.headline}", file=sys.stderr)


@app.command()
@reads_runs
def convert(
    files: Files,
    reading: Reading,
    out: Annotated[
        Path | None,
        typer.Option("--out", "--output", "-o", help="A .pt or .nc file; else the last of FILES."),
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace that file.")] = False,
) -> None:
    """Write a run as a results.pt, or as NetCDF for ArviZ."""
    if out is None:
        *files, out = files
    if not files or out.suffix.lower() not in (".pt", ".nc"):
        raise ValueError("convert writes only .pt or .nc files, as in: convert run.h5 run.pt")
    _protect(files, out)
    if out.exists() and not overwrite:
        raise FileExistsError(f"{out} exists. Choose another name, or pass --overwrite.")
    results = reading.run(files).results
    (results.save if out.suffix.lower() == ".pt" else results.to_netcdf)(out)
    print(f"Wrote {out}: {results}")
    if left_out := results.info.get("left_out"):
        print(f"Warning: it lacks {quoted(left_out, 20)} of the original.", file=sys.stderr)


def _protect(files: list[Path], out: Path) -> None:
    for file in files:
        if out.exists() and file.exists() and out.samefile(file):
            raise ValueError(f"That would replace the run {file} itself. Choose another name.")


def _beside(files: list[Path], ending: str) -> Path:
    return files[0].with_name(f"{files[0].stem.replace('*', '')}-{ending}")


def _print_table(table: "Table", output: Format) -> None:
    print(table.export(output.value), end="")


def _verdict_text(verdict: "Verdict", part: Part) -> str:
    width = shutil.get_terminal_size().columns
    text = verdict.wrapped(width) if sys.stdout.isatty() else verdict.text
    return "\n".join([text, *part.remarks(verdict)])
