"""Read the runs that a table or a figure sets side by side."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..results import Results


def require_run(run: Any) -> "Results":
    if not hasattr(run, "_space"):
        raise TypeError(
            f"Expected a bffresults.Results, got {type(run).__module__}.{type(run).__name__}. "
            "Open the run with bffresults.Results.load(path)."
        )
    results: Results = run
    return results


def labelled_runs(results: Any, labels: Iterable[str] | None) -> tuple[list[str], list["Results"]]:
    """From one run, a list of runs, or label → run."""
    runs = list(results) if isinstance(results, list | tuple) else [results]
    texts = [f"run {number + 1}" for number in range(len(runs))]
    if isinstance(results, Mapping):
        runs, texts = list(results.values()), list(results)
    if labels is not None:
        texts = [labels] if isinstance(labels, str) else list(labels)
    if not runs or len(texts) != len(runs):
        raise ValueError(
            f"Expected at least one run, and one of labels for each; got {len(runs)} runs and "
            f"{len(texts)} labels. The labels name the runs, not the parameters."
        )
    return list(map(str, texts)), list(map(require_run, runs))


def shared_names(runs: Sequence["Results"]) -> list[str]:
    """In the first run's order."""
    shared = set.intersection(*(set(run.names) for run in runs))
    if not shared:
        raise ValueError("The runs share no parameter. Give them the same names.")
    return [name for name in runs[0].names if name in shared]
