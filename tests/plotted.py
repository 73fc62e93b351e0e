"""What a figure plots and how it looks, in a form that can be stored and compared."""

import io
import json
import re
from pathlib import Path

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.patches import Rectangle
from matplotlib.text import Annotation
from matplotlib.ticker import FixedLocator
from PIL import Image, ImageChops

from flexibit import book

BASELINES = Path(__file__).with_name("baselines")
FAILURES = BASELINES.parent.parent / "_build" / "failed-figures"
THUMBNAIL = 300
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


def data_differences(found, expected, live=False):
    """Values may be off by 1%.

    After live training no tolerance would be both safe and strict. So only the words and series
    are compared here, and the chapter's text checks what the values are claimed to show.
    """
    if len(found) != len(expected):
        return [f"{len(found) - 1} panels, not {len(expected) - 1}"]
    differences = []
    for i, (panel, wanted) in enumerate(zip(found, expected, strict=True)):
        if panel.keys() != wanted.keys() or panel["words"] != wanted["words"]:
            differences.append(f"panel {i} has other labels or series: {panel['words']}")
            continue
        for name in () if live else panel.keys() - {"words"}:
            new, old = np.array(panel[name], float), np.array(wanted[name], float)
            share, slack = (0.03, 1.1e-3) if name == "labels" else (0.01, 1e-4)
            if name.endswith("limits"):
                slack = 0.01 * abs(old[1] - old[0])
            if new.shape != old.shape or not np.allclose(new, old, share, slack, equal_nan=True):
                differences.append(f"panel {i} ({panel['words'][:40]}): {name} changed")
    return differences


def picture_differences(found, expected, live=False):
    if found.size != expected.size:
        return [f"the picture is {found.size}, not {expected.size}"]
    gap = np.abs(np.asarray(found, float) - np.asarray(expected.convert("RGB"), float)).mean()
    return [f"the picture is off by {gap:.1f} levels of 255"] if gap > (12 if live else 2.5) else []


def save_failure(folder, name, found, expected):
    folder.mkdir(parents=True, exist_ok=True)
    expected = expected.convert("RGB")
    difference = ImageChops.invert(ImageChops.difference(found.resize(expected.size), expected))
    for kind, picture in {"expected": expected, "found": found, "difference": difference}.items():
        picture.save(folder / f"{name}-{kind}.png")


def differences(figure, name, live=False, failures=None):
    # The layout settles a little with each draw, so these go in the order of the baselines' making.
    values, found = data_of(figure), picture_of(figure)
    data = json.loads((BASELINES / f"{name}.json").read_text())
    with Image.open(BASELINES / f"{name}.png") as picture:
        problems = (
            data_differences(values, data, live),
            picture_differences(found, picture, live),
        )
        if any(problems) and failures:
            save_failure(failures, name, found, picture)
    return problems


def captioned(chapter):
    cells = json.loads(chapter.with_suffix(".ipynb").read_text())["cells"]
    outputs = [output.get("metadata", {}) for cell in cells for output in cell.get("outputs", [])]
    return [about["figure"] for about in outputs if "image/png" in about and "figure" in about]


def accept(figure, name):
    panels = ",\n".join(json.dumps(panel) for panel in data_of(figure))
    (BASELINES / f"{name}.json").write_text(f"[\n{panels}\n]\n")
    picture_of(figure).quantize(128).save(BASELINES / f"{name}.png", optimize=True)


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
