"""Read back what a figure shows."""

import itertools
from unittest import mock

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.path import Path
from matplotlib.text import Text


def drawn_texts(figure):
    """(text, box in pixels) of everything that rendering writes."""
    found, draw = [], Text.draw

    def record(text, renderer):
        if text.get_visible() and text.get_text().strip():
            found.append((text.get_text(), text.get_window_extent(renderer)))
        draw(text, renderer)

    with mock.patch.object(Text, "draw", record):
        FigureCanvasAgg(figure).draw()
    return found


def words(figure):
    return [text for text, _ in drawn_texts(figure)]


def faults(figure):
    """Texts that leave the canvas, touch each other, or lie on a panel of data."""
    texts = [(text, box.padded(-0.25)) for text, box in drawn_texts(figure)]
    found = [
        f"{text!r} leaves the canvas"
        for text, box in texts
        if not (figure.bbox.contains(*box.p0) and figure.bbox.contains(*box.p1))
    ]
    panels = [axes.bbox for axes in figure.axes if axes.axison]
    found += [
        f"{text!r} lies on a panel"
        for text, box in texts
        if box.count_overlaps(panels) and "finite" not in text and text != "constant"
    ]
    pairs = itertools.combinations(texts, 2)
    return found + [f"{a!r} touches {b!r}" for (a, one), (b, two) in pairs if one.overlaps(two)]


def artist(axes, label):
    (found,) = [child for child in (*axes.lines, *axes.collections) if child.get_label() == label]
    return found


def close_ups(figure):
    """The first line of a parameter's label → its axes."""
    return {a.get_xlabel().split("\n")[0]: a for a in figure.axes if a.get_label() != "overview"}


def area(vertices):
    x, y = (vertices - vertices[0]).T
    return abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2


def share_inside(path, points):
    rings = np.split(path.vertices, np.flatnonzero(path.codes == Path.MOVETO)[1:])
    return (sum(Path(ring).contains_points(points).astype(int) for ring in rings) % 2).mean()
