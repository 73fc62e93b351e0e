"""What a figure plots and how it looks, in a form that can be stored and compared."""

import io
import json
import re
import textwrap
from itertools import zip_longest
from pathlib import Path

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.text import Annotation
from matplotlib.ticker import FixedLocator
from PIL import Image, ImageDraw, ImageFilter

from flexibit import book

BASELINES = Path(__file__).with_name("baselines")
FAILURES = BASELINES.parent.parent / "_build" / "failed-figures"
THUMBNAIL = 300
LEGIBLE_DPI = 150
MOST_LISTED = 3  # changed values that a message lists for one series
MOST_CAPTIONED = 8  # messages under the picture of a failure
MARKER = "#e0001b"
NUMBER = re.compile(r"\d[\d,]*\.?\d*")


def _numbers(values):
    flat = np.ma.filled(np.ma.asarray(values, float), np.nan).ravel()
    return [float(f"{value:.4g}") if np.isfinite(value) else None for value in flat]


def data_of(figure):
    """For each panel, its words and its series of numbers."""
    figure.draw_without_rendering()
    panels = []
    for ax in figure.axes:
        boxes = [patch for patch in ax.patches if isinstance(patch, Rectangle)]
        series = {
            "widths": [b.get_width() for b in boxes],
            "heights": [b.get_height() for b in boxes],
        }
        for i, line in enumerate(ax.lines):
            series |= {f"line {i} x": line.get_xdata(), f"line {i} y": line.get_ydata()}
        for i, each in enumerate([*ax.images, *ax.collections]):
            if ax.get_label() == "<colorbar>":
                series["range"] = [*ax.get_xlim(), *ax.get_ylim()]
            elif np.ndim(pixels := each.get_array()) == 3:  # a rendered frame: its mean by tile
                tiles = Image.fromarray(np.asarray(pixels)).resize((6, 6), Image.BOX)
                series[f"tiles {i}"] = np.asarray(tiles)
            elif each.get_array() is not None:
                series[f"shades {i}"] = each.get_array()
            elif isinstance(each, LineCollection):
                series[f"segments {i}"] = np.array(each.get_segments())[..., 0]
            else:
                series |= {f"points {i} {a}": each.get_offsets()[:, j] for j, a in enumerate("xy")}
        arrows = [text for text in ax.texts if isinstance(text, Annotation) and text.arrow_patch]
        series["arrows"] = [(*arrow.xyann, *arrow.xy) for arrow in arrows]
        texts = [text for text in ax.texts if text not in arrows]
        words = "|".join([ax.get_title(), ax.get_xlabel(), ax.get_ylabel()])
        legend = ax.get_legend().get_texts() if ax.get_legend() else []
        words += "".join(f"|{text.get_text()}" for text in [*texts, *legend])
        words += f"|{ax.get_xscale()}|{ax.get_yscale()}"
        for name, axis in ("x", ax.xaxis), ("y", ax.yaxis):
            series[f"{name} limits"] = axis.get_view_interval()
            # Ticks that were placed by hand name things. The others follow from the limits.
            if isinstance(axis.get_major_locator(), FixedLocator):
                words += "".join(f"|{tick.get_text()}" for tick in axis.get_ticklabels())
        # Numbers in labels may round the other way elsewhere, so they are compared as numbers.
        series["labels"] = [float(each.replace(",", "")) for each in NUMBER.findall(words)]
        series = {name: _numbers(values) for name, values in series.items() if len(values)}
        panels.append({"words": NUMBER.sub("#", words), **series})
    legends = [text.get_text() for legend in figure.legends for text in legend.get_texts()]
    return [*panels, {"words": "|".join([*legends, figure.get_supxlabel()])}]


def picture_of(figure):
    png = io.BytesIO()
    figure.savefig(png, format="png")
    picture = Image.open(png).convert("RGB")
    return picture.resize((THUMBNAIL, THUMBNAIL * picture.height // picture.width), Image.BOX)


def changed_places(name, found, expected):
    """The indices at which two series of one length differ, the largest change first."""
    new, old = np.array(found, float), np.array(expected, float)
    share, slack = (0.03, 1.1e-3) if name == "labels" else (0.01, 1e-4)
    if name.endswith("limits"):
        slack = 0.01 * abs(old[1] - old[0])
    places = np.flatnonzero(~np.isclose(new, old, share, slack, equal_nan=True))
    gaps = np.nan_to_num(np.abs(new - old)[places], nan=np.inf)
    return places[np.argsort(-gaps, kind="stable")]


def cell_of(ax, name, index):
    """For a value in a grid of shades: its row, its column, and its centre in the panel's units."""
    if not name.startswith("shades"):
        return None
    grid = [*ax.images, *ax.collections][int(name.split()[1])]
    if hasattr(grid, "get_coordinates"):
        corners = grid.get_coordinates()
        row, column = divmod(index, corners.shape[1] - 1)
        return row, column, corners[row : row + 2, column : column + 2].mean((0, 1))
    if grid in ax.images:
        rows, columns = grid.get_array().shape
        row, column = divmod(index, columns)
        left, right, bottom, top = grid.get_extent()
        first, last = (top, bottom) if grid.origin == "upper" else (bottom, top)
        x = left + (right - left) * (column + 0.5) / columns
        y = first + (last - first) * (row + 0.5) / rows
        return row, column, (x, y)
    return None


def place_in_words(ax, name, index):
    """Where a value is, by the names on the axes if they have any."""

    def tick_at(axis, position, otherwise):
        for tick, label in zip(axis.get_ticklocs(), axis.get_ticklabels(), strict=False):
            if np.isclose(tick, position) and label.get_text():
                return repr(label.get_text())
        return otherwise

    cell = cell_of(ax, name, index)
    if cell is None:
        return f"index {index}"
    row, column, (x, y) = cell
    return f"row {tick_at(ax.yaxis, y, row)}, column {tick_at(ax.xaxis, x, column)}"


def series_difference(ax, name, found, expected):
    if len(found) != len(expected):
        return f"{name}: expected {len(expected)} values, found {len(found)}"
    places = changed_places(name, found, expected)
    if not len(places):
        return None
    listed = [
        f"at {place_in_words(ax, name, i)}, expected {expected[i]}, found {found[i]}"
        for i in places[:MOST_LISTED]
    ]
    return f"{name}: {len(places)} of {len(expected)} values changed: {'; '.join(listed)}"


def label_difference(found, expected):
    """The first words and all the series that are not in both panels."""
    pairs = zip_longest(expected["words"].split("|"), found["words"].split("|"))
    words = [f"expected {old!r}, found {new!r}" for old, new in pairs if old != new]
    missing = [f"{name} is missing" for name in expected if name not in found]
    added = [f"{name} is new" for name in found if name not in expected]
    return "; ".join([*words[:MOST_LISTED], *missing, *added])


def panel_differences(ax, found, expected, live):
    if labels := label_difference(found, expected):
        return [f"has other labels or series: {labels}"]
    names = [] if live else [name for name in found if name != "words"]
    changes = [series_difference(ax, name, found[name], expected[name]) for name in names]
    title = found["words"].split("|")[0]
    return [f"({title or 'untitled'}), {change}" for change in changes if change]


def data_differences(figure, found, expected, live=False):
    """Values may be off by 1%.

    After live training no tolerance would be both safe and strict. So only the words and series
    are compared here, and the chapter's text checks what the values are claimed to show.
    """
    if len(found) != len(expected):
        return [f"expected {len(expected) - 1} panels, found {len(found) - 1}"]
    differences = []
    # The last entry holds the figure's own words, and has no axes.
    for i, (ax, panel, wanted) in enumerate(zip_longest(figure.axes, found, expected)):
        differences += [f"panel {i} {each}" for each in panel_differences(ax, panel, wanted, live)]
    return differences


def picture_differences(found, expected, live=False):
    if found.size != expected.size:
        return [f"expected a picture of size {expected.size}, found {found.size}"]
    gap = np.abs(np.asarray(found, float) - np.asarray(expected.convert("RGB"), float)).mean()
    allowed = 12 if live else 2.5
    if gap <= allowed:
        return []
    return [f"expected the picture to be off by at most {allowed} levels of 255, found {gap:.1f}"]


def legible(figure):
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=LEGIBLE_DPI)
    return Image.open(png).convert("RGB")


def mark_values(picture, figure, found, expected, live):
    """Frame each panel whose values changed, and ring the cells and points that did."""
    pen = ImageDraw.Draw(picture)

    def pixel(transform, point):
        x, y = figure.transFigure.inverted().transform(transform.transform(point))
        return np.array([x * picture.width, (1 - y) * picture.height])

    if len(found) != len(expected):
        return  # the panels cannot be paired
    for ax, panel, wanted in zip(figure.axes, found, expected, strict=False):
        if not panel_differences(ax, panel, wanted, live):
            continue
        corners = [*pixel(ax.transAxes, (0, 1)), *pixel(ax.transAxes, (1, 0))]
        pen.rectangle(corners, outline=MARKER, width=3)
        for name in panel.keys() - {"words"}:
            if live or len(panel[name]) != len(wanted.get(name, ())):
                continue
            for index in changed_places(name, panel[name], wanted[name]):
                point = point_of(ax, panel, name, index)
                if point is not None:
                    centre = pixel(ax.transData, point)
                    pen.ellipse([*(centre - 26), *(centre + 26)], outline=MARKER, width=4)


def point_of(ax, panel, name, index):
    """Where a value is drawn, in the panel's units, if it is a cell or a point."""
    if cell := cell_of(ax, name, index):
        return cell[2]
    if name.endswith((" x", " y")):
        point = [panel[f"{name[:-1]}{axis}"][index] for axis in "xy"]
        return None if None in point else point
    return None


def mark_pixels(picture, found, expected):
    """Tint whatever differs between the two thumbnails by more than their compression does."""
    gaps = np.abs(np.asarray(found.resize(expected.size), int) - np.asarray(expected, int))
    tint = Image.fromarray(np.where(gaps.max(-1) > 40, 90, 0).astype(np.uint8))
    picture.paste(MARKER, mask=tint.filter(ImageFilter.MaxFilter(3)).resize(picture.size))


def with_caption(picture, messages):
    inches = picture.width / LEGIBLE_DPI
    lines = [
        line
        for message in messages[:MOST_CAPTIONED]
        for line in textwrap.wrap(message, int(12 * inches), subsequent_indent="    ")
    ]
    words = Figure(figsize=(inches, 0.2 + 0.18 * len(lines)), layout="none")
    words.text(0.01, 0.5, "\n".join(lines), va="center", size=9, parse_math=False)
    caption = legible(words)
    both = Image.new("RGB", (picture.width, picture.height + caption.height), "white")
    both.paste(picture)
    both.paste(caption, (0, picture.height))
    return both


def differences(figure, name, live=False, failures=None):
    """What differs in the data, and what in the picture. If any, ``failures`` gets three pictures.

    The one called "difference" is the figure as found, with the changes marked and spelt out.
    """
    # The layout settles a little with each draw, so these go in the order of the baselines' making.
    values, thumbnail = data_of(figure), picture_of(figure)
    expected_values = json.loads((BASELINES / f"{name}.json").read_text())
    with Image.open(BASELINES / f"{name}.png") as stored:
        expected_thumbnail = stored.convert("RGB")
    in_data = data_differences(figure, values, expected_values, live)
    in_picture = picture_differences(thumbnail, expected_thumbnail, live)
    if failures and (in_data or in_picture):
        found = legible(figure)
        marked = found.copy()
        if in_picture:
            mark_pixels(marked, thumbnail, expected_thumbnail)
        if in_data:
            mark_values(marked, figure, values, expected_values, live)
        height = found.width * expected_thumbnail.height // expected_thumbnail.width
        pictures = {
            "expected": expected_thumbnail.resize((found.width, height), Image.LANCZOS),
            "found": found,
            "difference": with_caption(marked, in_data + in_picture),
        }
        failures.mkdir(parents=True, exist_ok=True)
        for kind, picture in pictures.items():
            picture.save(failures / f"{name}-{kind}.png")
    return in_data, in_picture


def captioned(chapter):
    cells = json.loads(chapter.with_suffix(".ipynb").read_text())["cells"]
    outputs = [output.get("metadata", {}) for cell in cells for output in cell.get("outputs", [])]
    return [about["figure"] for about in outputs if "image/png" in about and "figure" in about]


def accept(figure, name):
    panels = ",\n".join(json.dumps(panel) for panel in data_of(figure))
    (BASELINES / f"{name}.json").write_text(f"[\n{panels}\n]\n")
    # Pillow's default method shifts even white by more than a comparison allows.
    thumbnail = picture_of(figure).quantize(128, Image.Quantize.MEDIANCUT)
    thumbnail.save(BASELINES / f"{name}.png", optimize=True)


shown, complaints = [], []


def watch(update):
    """In a chapter's kernel: check whatever it shows or says from now on, and still display it."""
    real_show, real_say = book.show, book.say

    def show(figure, name, live=False, *, caption, alt):
        shown.append(name)
        if update:
            accept(figure, name)
        elif not (BASELINES / f"{name}.json").exists():
            complaints.append(f"{name}: it has no baseline")
        else:
            in_data, in_picture = differences(figure, name, live, FAILURES)
            complaints.extend(f"{name}: {each}" for each in in_data + in_picture)
        real_show(figure, name, live, caption=caption, alt=alt)

    def say(text, holds=True):
        if not holds:
            complaints.append(f"this no longer holds: {text.strip()[:80]}")
        real_say(text, holds)

    book.show, book.say = show, say


def report(chapter):
    """In the same kernel, after the chapter's last cell."""
    advice = f"Pictures are in {FAILURES}. If the change is intended, run: make notebooks baselines"
    assert not complaints, "\n".join([*complaints, advice])
    assert sorted(shown) == sorted(captioned(Path(chapter))), f"It showed only {shown}"
