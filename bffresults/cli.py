"""The command line: parse, call one public function, print."""

import shutil
import sys
import warnings
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import bffresults

from .draws import options
from .plots import options as plotting

if TYPE_CHECKING:
    from . import Results, Table, Verdict

NOT_CONVERGED, FAILED = 1, 2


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


File = Annotated[Path, typer.Argument(help="The run's results.pt.", show_default=False)]
Device = Annotated[str, typer.Option(help="auto, cpu or cuda:N.")]
TableFormat = Annotated[
    Format, typer.Option("--format", "-f", case_sensitive=False, help="How to print.")
]
PlottedNames = Annotated[
    list[str] | None, typer.Option("--name", help="A parameter to plot; may be repeated.")
]

app = typer.Typer(
    help="Summarize a Bayesian run, judge it, plot it, and draw parameter sets from it.",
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
def summary(file: File, output: TableFormat = Format.text, device: Device = "auto") -> None:
    """Print each parameter's summary, and the verdict on the run."""
    results = _load(file, device)
    _print_table(results.summary(), output)
    # In the other formats, standard output holds nothing but the table.
    stream = sys.stdout if output is Format.text else sys.stderr
    print(f"\n{_verdict_text(results.check())}", file=stream)


@app.command()
def diagnostics(
    file: File,
    name: Annotated[
        list[str] | None, typer.Option(help="A parameter to diagnose; may be repeated.")
    ] = None,
    output: TableFormat = Format.text,
    device: Device = "auto",
) -> None:
    """Print R-hat and the bulk and tail effective sample sizes."""
    _print_table(_load(file, device).diagnostics(name or None), output)


@app.command()
def check(
    file: File,
    rhat_tol: Annotated[
        float | None, typer.Option(help="Largest R-hat; by default the run's own.")
    ] = None,
    ess_min: Annotated[
        float | None, typer.Option(help="Smallest ESS; by default the run's own.")
    ] = None,
    output: Annotated[
        VerdictFormat, typer.Option("--format", "-f", case_sensitive=False, help="How to print.")
    ] = VerdictFormat.text,
    device: Device = "auto",
) -> None:
    """Judge the run. Exit with 0 if it converged, 1 if not, 2 on an error."""
    from .display.table import json_text
    from .io.yaml_file import yaml_text

    verdict = _load(file, device).check(rhat_tol, ess_min)
    if output is VerdictFormat.text:
        print(_verdict_text(verdict))
    else:
        print((json_text if output is VerdictFormat.json else yaml_text)(verdict.to_dict()), end="")
    raise typer.Exit(0 if verdict else NOT_CONVERGED)


@app.command()
def draw(
    file: File,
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
    device: Device = "auto",
) -> None:
    """Draw parameter sets to simulate."""
    from .display.sets import sets_text

    if out is not None and out.exists() and out.samefile(file):
        raise ValueError(f"--out would replace the run {file} itself. Choose another name.")
    sets = _load(file, device).draw(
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
def report(
    file: File,
    out: Annotated[
        Path | None,
        typer.Option(
            "--out", "--output", "-o", help="By default NAME-report.html, beside the run."
        ),
    ] = None,
    name: PlottedNames = None,
    title: Annotated[str | None, typer.Option(help="By default the file's name.")] = None,
    device: Device = "auto",
) -> None:
    """Write the verdict, the tables and the figures as one HTML file."""
    results = _load(file, device)
    path = out or file.with_name(f"{file.stem}-report.html")
    results.write_report(path, names=name or None, title=title or file.name)
    print(f"{_verdict_text(results.check())}\nWrote {path}")


@app.command()
def plot(
    file: File,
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
    device: Device = "auto",
) -> None:
    """Write the figures as files."""
    written = _load(file, device).write_figures(
        out or file.with_name(f"{file.stem}-figures"),
        figures=figure or None,
        names=name or None,
        formats=formats or plotting.DEFAULT_FORMATS,
        dpi=dpi,
    )
    print(*written, sep="\n")


def _load(file: Path, device: str) -> "Results":
    return bffresults.Results.load(file, device)


def _print_table(table: "Table", output: Format) -> None:
    print(table.export(output.value), end="")


def _verdict_text(verdict: "Verdict") -> str:
    return (
        verdict.wrapped(shutil.get_terminal_size().columns) if sys.stdout.isatty() else verdict.text
    )


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"Warning: {message}", file=sys.stderr)


def main() -> None:
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        try:
            app(prog_name="bffresults")
        except Exception as error:  # a traceback would exit with 1, which means "not converged"
            message = error.args[0] if isinstance(error, KeyError) else str(error)
            if isinstance(error, OSError) and error.filename:
                message = f"{error.filename}: {error.strerror}."
            print(f"Error: {message or type(error).__name__}", file=sys.stderr)
            sys.exit(FAILED)
