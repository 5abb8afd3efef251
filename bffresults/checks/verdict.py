"""The answer to "can I trust this run?"."""

import html
import textwrap
from dataclasses import dataclass
from typing import Any

from ..display.escape import NO_MATH
from ..display.overview import list_html

HEADLINES = {
    "non_finite": "Not converged: some values are not finite.",
    "out_of_bounds": "Not converged: some states are out of bounds.",
    "divergences": "Not converged: some transitions diverged.",
    "stuck": "Not converged: walkers are stuck.",
    "drift": "Not converged: the chain is still drifting.",
    "runs_disagree": "Not converged: the independent runs disagree.",
    "straying": "Not converged: walkers stray from the rest.",
    "not_mixed": "Not converged: the walkers disagree.",
    "dependent": "Not converged: the walkers are not independent.",
    "too_short": "Not converged: the run is too short.",
}
CONVERGED = "converged"


class Problem(str):
    """A sentence that also tells its ``kind``, and the ``names`` and ``walkers`` it concerns."""

    kind: str
    """What is wrong, such as ``stuck`` or ``too_short``."""
    names: tuple[str, ...]
    """The parameters concerned."""
    walkers: tuple[int, ...]
    """The walkers concerned, counted from 0."""
    finding: str
    """The sentence without its advice."""

    @classmethod
    def of(
        cls, kind: str, text: str, names: Any = (), walkers: Any = (), advice: str = ""
    ) -> "Problem":
        """From the finding in ``text``, and the advice that follows it."""
        problem = cls(f"{text} {advice}".rstrip())
        problem.kind, problem.names, problem.walkers = kind, tuple(names), tuple(map(int, walkers))
        problem.finding = text
        return problem

    def advising(self, advice: str) -> "Problem":
        """The same finding with other advice."""
        return self.of(self.kind, self.finding, self.names, self.walkers, advice)


@dataclass(frozen=True, repr=False)
class Verdict:
    """True if the run converged. Printing it says what is wrong, where, and what to do."""

    problems: list[Problem]
    """The gravest first."""
    notes: list[str]
    """What is worth knowing but does not fail a run."""
    measures: str
    """The worst R-hat and ESS, beside their thresholds."""
    steps_needed: int | None = None
    """For a run that is too short, an estimate of the saved steps per walker that would do."""
    selection: dict[str, Any] | None = None
    """The arguments of the ``select`` call that is advised, if one is."""

    @property
    def status(self) -> str:
        """The ``kind`` of the gravest problem, or ``converged``."""
        return self.problems[0].kind if self.problems else CONVERGED

    @property
    def headline(self) -> str:
        """The status as a sentence."""
        return HEADLINES.get(self.status, "Converged.")

    @property
    def text(self) -> str:
        """As printed, with the headline and measures, then a line for each problem and note."""
        return "\n".join([self._opening, *(f"- {item}" for item in self._items)])

    @property
    def _opening(self) -> str:
        return f"{self.headline} {self.measures}".strip()

    @property
    def _items(self) -> list[str]:
        return [*self.problems, *(f"Note: {note}" for note in self.notes)]

    def to_dict(self) -> dict[str, Any]:
        """The verdict as plain data, for JSON or YAML."""
        return {
            "converged": bool(self),
            "status": self.status,
            "problems": [str(problem) for problem in self.problems],
            "notes": list(self.notes),
            "steps_needed": self.steps_needed,
            "selection": self.selection,
        }

    def wrapped(self, width: int) -> str:
        """The text with lines no longer than ``width``."""
        lines = textwrap.TextWrapper(width, subsequent_indent="  ", break_on_hyphens=False)
        items = (lines.fill(f"- {item}") for item in self._items)
        return "\n".join([textwrap.fill(self._opening, width), *items])

    def __bool__(self) -> bool:
        return not self.problems

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        colour = "#009e73" if self else "#d55e00"
        return (
            f'<div class="{NO_MATH}" style="border-left:4px solid {colour};padding-left:.8em">'
            f"<p><b>{self.headline}</b> {html.escape(self.measures)}</p>"
            f"{list_html(self._items)}</div>"
        )
