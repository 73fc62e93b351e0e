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

    page.route(lambda url: not url.startswith(("file:", "data:", "blob:")), refuse)
    page.on("pageerror", lambda error: problems.append(f"{page.url}: {error.message}"))
    page.on("requestfailed", lambda request: problems.append(f"missing: {request.url}"))
    yield page
    page.close()
    assert problems == []


@pytest.fixture
def playground(page, site):
    page.goto((site / "book" / "playground.html").as_uri())
    return page


def square(page, t, token, role="cell", source="network"):
    return page.locator(
        f".step [data-source={source}][data-t='{t}'][data-role={role}][data-token='{token}']"
    )


def on_screen(page, source, role):
    """[T, labels], read off the boards."""
    rows = page.eval_on_selector_all(
        f".step [data-source={source}][data-role={role}]",
        "all => all.map(each => [each.dataset.t, each.dataset.token, each.dataset.p].map(Number))",
    )
    return np.array(sorted(rows))[:, 2].reshape(10, -1)


def shown_query(page):
    return eval(page.inner_text("#playground-python").split("\nnetwork =")[0].split("= ", 1)[1])


def place(page, tool):
    page.get_by_role("button", name=tool, exact=True).dispatch_event("click")


def preset(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_every_page_is_whole_and_fits_a_phone(page, site):
    pages = sorted([*site.glob("book/*.html"), *site.glob("notebooks/*.html")])
    assert len(pages) >= 19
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
        assert not any(mark in prose for mark in ("{glue", "{{", "{cite", "$", "\\frac")), path.name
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
            place(playground, ["agent", "key"][column % 2])
            for t in np.flatnonzero(shown[:, column]):
                square(playground, t, int(tokens[t, column]), role).dispatch_event("click")
        assert vars(shown_query(playground)) == vars(query)
        for column, (name, role) in enumerate(
            [("agent", "cell"), ("key", "cell"), ("action", "move")]
        ):
            place(playground, ["agent", "key"][column % 2])
            for source, predictor in ("network", best), ("exact", exact):
                gap = on_screen(playground, source, role) - fb.marginals(predictor, query)[name]
                assert np.abs(gap).max() < 1e-4


def test_presets_are_the_papers_queries(playground):
    for name, query in {**paper.FIGURE_3, "Figure 5": paper.FIGURE_5}.items():
        playground.get_by_role("button", name=name.capitalize(), exact=True).click()
        assert vars(shown_query(playground)) == vars(query)


def test_every_first_click_on_the_floor_works(playground, world):
    for token in map(world.layout.cells.index, world.layout.floor):
        playground.locator(f"#playground-board [data-token='{token}']").click()
        assert "fit these pins" in playground.inner_text("#playground-status")


def test_on_a_phone_the_pin_at_fault_is_named_in_view_and_nothing_moves(playground):
    playground.set_viewport_size({"width": 390, "height": 700})
    preset(playground, "Cloning")
    (spot := square(playground, 6, 15)).scroll_into_view_if_needed()
    before = spot.bounding_box()
    spot.click()
    status = playground.locator("#playground-status")
    assert "no episode has the agent on (4, 4) at t = 6" in status.inner_text()
    assert 0 <= status.bounding_box()["y"] < 600 and spot.bounding_box() == before
    assert playground.is_disabled("#playground-sample")
    spot.click()
    playground.wait_for_selector("polyline.network", state="attached")
    assert spot.bounding_box() == before


def test_a_held_key_moves_with_the_agent(playground):
    preset(playground, "Goal")
    square(playground, 9, 12).click()
    assert [pin[9] for pin in shown_query(playground).pins.values()] == [(4, 1), (4, 1)]


def test_a_link_a_reload_and_back_all_restore_the_question(playground, site):
    preset(playground, "Goal")
    goal = vars(shown_query(playground))
    place(playground, "key")
    playground.select_option("#playground-return", "3")
    asked, link = vars(shown_query(playground)), playground.url
    playground.go_back()
    assert (
        vars(shown_query(playground)) == goal and playground.input_value("#playground-return") == ""
    )

    def leave_and_return():
        playground.goto((site / "book" / "limits.html").as_uri())
        playground.go_back()

    for travel in lambda: playground.goto(link), playground.reload, leave_and_return:
        travel()
        assert vars(shown_query(playground)) == asked
        assert playground.input_value("#playground-return") == "3"
        assert playground.inner_text("#playground-tools [aria-pressed=true]") == "key"


@pytest.mark.parametrize(
    "search", ["agent=0.9-9", "agent=12.1-1", "return=99", "key=<b id=mine>", "agent=%"]
)
def test_a_damaged_address_gives_a_message_and_an_empty_board(playground, search):
    playground.goto(f"{playground.url}?{search}")
    assert "damaged" in playground.inner_text("#playground-status")
    assert shown_query(playground).pins == {} and playground.locator("#mine").count() == 0


def test_samples_are_drawn_as_paths_through_the_pins(playground):
    playground.emulate_media(reduced_motion="reduce")
    preset(playground, "Goal")
    playground.wait_for_selector("polyline.network", state="attached")
    for source in "network", "exact":
        points = playground.get_attribute(f"polyline.{source}", "points").split()
        cells = [tuple(round(float(x)) for x in point.split(",")) for point in points]
        assert (len(cells), cells[0], cells[-1]) == (10, (2, 4), (4, 2))
    assert "exact path obeys" in playground.inner_text("#playground-drawn")


def test_a_broken_step_is_named(playground, data):
    tokens = data.padded(data.tokens)[0].astype(int)
    judge = """tokens => {
        const { tables, model } = PLAYGROUND;
        return makeRules(tables, model.description.schema.factors).breach(tokens, null);
    }"""
    assert playground.evaluate(judge, tokens.tolist()) is None
    tokens[3, 0] = 15
    assert "at t = 3" in playground.evaluate(judge, tokens.tolist())["words"]


def test_its_network_keeps_account_of_rewards_as_python_does(playground, best, data):
    batch = data.snippets(10)[:1]
    evidence = batch.show(
        fb.Mask(np.arange(10)[:, None] < 4, False, True, show_rewards=np.arange(10) < 3)
    )
    tokens, rewards = (
        np.where(np.isnan(x[0]), None, x[0]).tolist() for x in (evidence.tokens, evidence.rewards)
    )
    question = {"tokens": tokens, "rewards": rewards, "returnToGo": evidence.return_to_go[0]}
    found, beliefs = (
        playground.evaluate("q => makeNetwork(PLAYGROUND.model)(q)", question),
        best.predict(evidence),
    )
    assert np.allclose(found["action"], beliefs["action"][0], atol=1e-4)
    assert np.allclose(found["reward"], beliefs.rewards[0], atol=1e-4)


def test_its_python_runs_and_a_small_chance_is_not_zero(playground):
    preset(playground, "Cloning")
    exec(playground.inner_text("#playground-python"), names := {})
    assert names["network"]["agent"].shape == names["exact"]["agent"].shape
    (t, token), *_ = np.argwhere(
        (names["exact"]["agent"] > 1e-4) & (names["exact"]["agent"] < 0.005)
    )
    assert square(playground, t, token, source="exact").inner_text().strip() == "<1"


def test_it_works_by_keyboard(playground):
    playground.focus("#playground-board button")
    for key in "ArrowRight", "ArrowDown", "ArrowDown", "Space":
        playground.keyboard.press(key)
    assert shown_query(playground).pins["agent"] == {9: (2, 3)}
    assert "playground.html" in playground.url


def test_a_tap_enlarges_a_figure(page, site):
    page.set_viewport_size({"width": 390, "height": 700})
    page.goto((site / "notebooks" / "06_sweep.html").as_uri())
    page.locator("figure img").first.click()
    assert page.locator("dialog img").bounding_box()["width"] > 800


@pytest.mark.parametrize(
    ("words", "found"), [("load csv", "Bring your own data"), ("fb.train", "flexibit.train")]
)
def test_search_leads_there(browser, site, words, found):
    page = browser.new_page()  # from a file, the search cannot fetch its excerpts, and says so
    page.goto(f"{(site / 'search.html').as_uri()}?q={words}")
    page.wait_for_selector(f"#search-results li:has-text('{found}')")


def test_it_follows_the_dark_theme(playground):
    def ink_and_paper():
        style = "e => [getComputedStyle(e).color, getComputedStyle(e).backgroundColor]"
        return square(playground, 1, 0).evaluate(style)

    light = ink_and_paper()
    playground.evaluate("document.documentElement.dataset.theme = 'dark'")
    assert all(a != b for a, b in zip(light, ink_and_paper(), strict=True))
