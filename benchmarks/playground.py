"""Milliseconds from a click in the playground until the page is laid out again, in Chromium."""

import shutil
import tempfile
from pathlib import Path

import pandas as pd
from playwright.sync_api import sync_playwright

from scripts.build_book import build

CLICKS = """buttons => [...buttons, ...buttons, ...buttons].map(button => {
    const began = performance.now();
    button.click();
    document.body.getBoundingClientRect();
    return performance.now() - began;
})"""
CONTROLS = {
    "a preset": "#playground-presets button",
    "a pin": "#playground-board button",
}


def measure() -> pd.DataFrame | None:
    if (chromium := shutil.which("chromium") or shutil.which("google-chrome")) is None:
        print("Skipping the playground: it needs Chromium, and that was not found.")
        return None
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        site = build(Path(folder), execute=False)
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.goto((site / "book" / "playground.html").as_uri())
        times = {name: page.eval_on_selector_all(each, CLICKS) for name, each in CONTROLS.items()}
    rows = [(name, pd.Series(each).median(), max(each)) for name, each in times.items()]
    return pd.DataFrame(rows, columns=["click", "median ms", "slowest ms"])
