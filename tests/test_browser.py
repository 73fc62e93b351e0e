"""The built book, opened from files in a real Chromium."""

import os
import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import flexibit as fb
from flexibit import paper
from scripts.build_book import build

FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-gpu"]
# The theme logs these two on every site, and they do no harm.
KNOWN_ERRORS = ("THEBE_JS_URL' has already been declared", "Failed to fetch")


@pytest.fixture(scope="module")
def browser():
    names = "chromium", "chromium-browser", "google-chrome"
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        stop = pytest.fail if os.environ.get("FLEXIBIT_REQUIRE_BROWSER") else pytest.skip
        stop(f"no browser was found: none of {names} is on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


@pytest.fixture(scope="module")
def site(browser, tmp_path_factory):
    return build(tmp_path_factory.mktemp("book"), execute=False)


@pytest.fixture
def page(browser):
    page, problems = browser.new_page(), []

    def refuse(route):
        problems.append(f"outside request: {route.request.url}")
        route.abort()

    page.route(lambda url: not url.startswith(("file:", "data:")), refuse)
    page.on("pageerror", lambda error: problems.append(f"{page.url}: {error.message}"))
    page.on("requestfailed", lambda request: problems.append(f"missing: {request.url}"))
    yield page
    page.close()
    assert [each for each in problems if not any(known in each for known in KNOWN_ERRORS)] == []


@pytest.fixture
def playground(page, site):
    page.goto((site / "book" / "playground.html").as_uri())
    return page


def square(page, t, token, role="cell", source="network"):
    return page.locator(
        f"[data-source={source}][data-t='{t}'][data-role={role}][data-token='{token}']"
    )


def on_screen(page, source, role):
    """[T, labels], read off the boards."""
    rows = page.eval_on_selector_all(
        f"[data-source={source}][data-role={role}]",
        "all => all.map(each => [each.dataset.t, each.dataset.token, each.dataset.p].map(Number))",
    )
    return np.array(sorted(rows))[:, 2].reshape(10, -1)


def shown_query(page):
    return eval(page.inner_text("#playground-python").split("\nfb.marginals")[0].split("= ", 1)[1])


def test_every_page_is_whole_and_fits_a_phone(page, site):
    pages = sorted([*site.glob("book/*.html"), *site.glob("notebooks/*.html")])
    assert len(pages) >= 17
    page.set_viewport_size({"width": 375, "height": 700})
    for path in pages:
        page.goto(path.as_uri())
        page.wait_for_function(
            "[...document.querySelectorAll('.math')].every(e => e.querySelector('mjx-container'))"
        )
        assert page.locator("mjx-merror").count() == 0, path.name
        images = page.eval_on_selector_all(
            "article img", "all => all.map(i => [i.naturalWidth, i.alt])"
        )
        assert all(width > 0 and len(alt) > 30 for width, alt in images), path.name
        prose = " ".join(page.locator("article p").all_inner_texts())
        assert not any(mark in prose for mark in ("{glue", "$", "\\frac")), path.name
        assert page.evaluate("document.documentElement.scrollWidth") <= 375, path.name


def test_a_click_changes_the_picture_and_a_second_undoes_it(playground):
    before, picture = on_screen(playground, "network", "cell"), playground.locator(".step").nth(2)
    pixels = picture.screenshot()
    square(playground, 1, 3).click()
    assert picture.screenshot() != pixels
    assert shown_query(playground).pins["agent"][1] == (1, 4)
    square(playground, 1, 3).click()
    assert np.array_equal(on_screen(playground, "network", "cell"), before)


def test_its_numbers_match_python_on_random_queries(playground, best, exact, data):
    rng = np.random.default_rng(0)
    for tokens, total in zip(data.padded(data.tokens)[:12], data.returns, strict=False):
        shown, wanted = rng.random(tokens.shape) < rng.random() / 2, rng.choice([total, np.nan])
        query = fb.Query.of(data.schema, np.where(shown, tokens, np.nan), wanted)
        playground.get_by_role("button", name="Clear").dispatch_event("click")
        playground.select_option("#playground-return", "" if np.isnan(wanted) else f"{total:g}")
        for column, role in enumerate(["cell", "cell", "move"]):
            playground.select_option("#playground-viewed", str(column % 2))
            for t in np.flatnonzero(shown[:, column]):
                square(playground, t, int(tokens[t, column]), role).dispatch_event("click")
        assert vars(shown_query(playground)) == vars(query)
        for column, (name, role) in enumerate(
            [("agent", "cell"), ("key", "cell"), ("action", "move")]
        ):
            playground.select_option("#playground-viewed", str(column % 2))
            for source, predictor in ("network", best), ("exact", exact):
                gap = on_screen(playground, source, role) - fb.marginals(predictor, query)[name]
                assert np.abs(gap).max() < 1e-4


def test_presets_are_the_papers_queries(playground):
    for name, query in {**paper.FIGURE_3, "Figure 5": paper.FIGURE_5}.items():
        playground.get_by_role("button", name=name.capitalize(), exact=True).click()
        assert vars(shown_query(playground)) == vars(query)


def test_impossible_pins_are_announced(playground):
    assert "impossible" not in playground.inner_text("#playground-status")
    square(playground, 1, 15).click()
    assert "impossible" in playground.inner_text("#playground-status")
    assert playground.is_disabled("#playground-sample")


def test_a_sample_is_a_whole_trajectory_through_the_pins(playground):
    playground.click("#playground-sample")
    assert playground.locator(".sampled").count() == 2 * 10 * 2
    assert "sampled" in square(playground, 5, 4, source="exact").get_attribute("class")
    assert "obeys" in playground.locator("#playground-drawn div").last.inner_text()


def test_it_works_by_keyboard(playground):
    playground.focus("#playground-sample")
    for key in "Tab", "Tab", "Tab", "ArrowRight", "ArrowDown", "ArrowDown", "Space":
        playground.keyboard.press(key)
    assert shown_query(playground).pins["agent"][1] == (2, 3)
    assert playground.url.endswith("playground.html")


def test_it_follows_the_dark_theme(playground):
    def ink_and_paper():
        style = "e => [getComputedStyle(e).color, getComputedStyle(e).backgroundColor]"
        return square(playground, 1, 0).evaluate(style)

    light = ink_and_paper()
    playground.evaluate("document.documentElement.dataset.theme = 'dark'")
    assert all(a != b for a, b in zip(light, ink_and_paper(), strict=True))
