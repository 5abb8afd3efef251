"""The walkers that the trace and the rank plot pick out."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..checks.verdict import Verdict
from ..errors import listing
from . import style
from .canvas import Entry, line

if TYPE_CHECKING:
    from ..results import Results

# Up to this many walkers get a colour each.
COLOURED = 4


@dataclass(frozen=True)
class Cast:
    """How each walker is drawn."""

    picked: dict[int, style.Look]
    """Those with a line style of their own."""
    crowd: style.Look
    """The style of the others."""
    entries: list[Entry]


def cast(results: "Results", verdict: Verdict) -> Cast:
    """Walkers that the verdict names get the colours. If it names none and they are few, all do."""
    walkers = results.chain.shape[1]
    trouble: dict[str, list[int]] = {}
    for problem in verdict.problems:
        if problem.walkers:
            trouble.setdefault(problem.kind, []).extend(problem.walkers)
    picked: dict[int, style.Look] = {}
    entries: list[Entry] = []
    if not trouble and walkers <= COLOURED:
        for walker in range(walkers):
            picked[walker] = {"color": style.cycled(walker)[0], "linewidth": style.line_width(0.4)}
            entries.append((line(**picked[walker] | {"linewidth": 1.5}), f"walker {walker}"))
    groups = [([walker], kind) for kind, members in trouble.items() for walker in members]
    if len(groups) > COLOURED:
        groups = [(members, kind) for kind, members in trouble.items()]
    for (members, kind), colour in zip(groups, style.ALERTS, strict=False):
        look = {"color": colour, "linewidth": style.line_width(0.9 if len(members) == 1 else 0.6)}
        picked |= dict.fromkeys(members, look)
        entries.append(
            (line(**look), f"walker{'s' * (len(members) > 1)} {listing(members)}: {kind}")
        )
    colour = style.tint(style.ink(), 0.5) if trouble else style.tint(style.palette()[0], 0.7)
    return Cast(picked, {"color": colour, "linewidth": style.line_width(0.3)}, entries)
