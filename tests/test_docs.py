"""The API reference explains everything, and its examples and the README's figures are true."""

import dataclasses
import doctest
import inspect
import pkgutil
import re

import pandas as pd
import pytest
import yaml
from jupyter_book.config import get_final_config

import flexibit as fb
from flexibit import planning, plots
from flexibit.experiments import results, verdicts
from scripts.build_book import configured
from scripts.execute_notebooks import ROOT

PAGE = (ROOT / "book" / "api.md").read_text()


def documented():
    """By name, each function, class and method on the API page."""
    found = {
        f"{m.__name__}.{name}": getattr(m, name) for m in (plots, planning) for name in m.__all__
    }
    for path, members in re.findall(r"auto(?:function|class):: (\S+)(?:\n +:members: (.*))?", PAGE):
        found[path] = thing = pkgutil.resolve_name(path)
        found |= {f"{path}.{name}": getattr(thing, name) for name in re.findall(r"\w+", members)}
    return {name: thing for name, thing in found.items() if callable(thing)}


def test_every_public_name_is_on_the_page():
    assert [name for name in fb.__all__ if f"flexibit.{name}\n" not in PAGE] == []
    assert all(f'"{name}"' in fb.train.__doc__ for name in fb.masks.SCHEMES | fb.masks.EXTRAS)


@pytest.mark.parametrize("name", documented())
def test_every_argument_and_result_is_explained(name):
    thing, text = documented()[name], inspect.getdoc(documented()[name])
    if inspect.isclass(thing):
        is_built_by_users = dataclasses.is_dataclass(thing) or "Args:" in text
        arguments = inspect.signature(thing).parameters if is_built_by_users else {}
    else:
        arguments = inspect.signature(thing).parameters
        assert "Returns:" in text or thing.__annotations__["return"] is None
    assert [
        each
        for each in arguments
        if each != "self" and not re.search(rf"^ +\**{each}: ", text, re.M)
    ] == []


@pytest.mark.parametrize(
    "name", [name for name, thing in documented().items() if ">>>" in thing.__doc__]
)
def test_its_example_runs(name):
    example = doctest.DocTestParser().get_doctest(
        documented()[name].__doc__, {"fb": fb, "pd": pd}, name, None, 0
    )
    assert doctest.DocTestRunner().run(example).failed == 0


def test_the_readmes_figures_are_those_of_the_stored_results():
    sweep, defaults = results.read("sweep-500"), results.read("defaults", results.BENCHMARKS)
    maze = (
        defaults.query("world == 'Maze2D' and measure.str.startswith('share')")
        .groupby("who")
        .value.mean()
    )
    nats = (
        results.read("overcooked")
        .query("question == 'in between' and blank == 0")
        .groupby("predictor")
        .nats.mean()
    )
    luck = results.read("luck", results.BENCHMARKS).query("measure == 'mean return'")
    returns = luck.groupby(["world", "who"]).value.mean()
    lake = returns["FrozenLake"]
    counted = results.read("data-size").query("model == 'counted' and trajectories == 500")
    figures = [
        f"within {sweep[sweep.regime == 'random'].excess.mean():.2f} nats",
        f"reaches {results.read('best').excess.mean():.3f}",
        f"Markov model {counted.excess.mean():.3f}",
        f"{1 - nats['FlexiBiT'] / nats.filter(like='chain').min():.0%} less log-loss",
        f"{maze['default']:.0%} of the teacher's return",
        f"MLP gets {maze['MLP']:.0%}",
        f"crosses {lake['asking for the best']:.0%} of the time",
        f"from the same data, {lake['improved']:.0%}",
        f"last {returns['CartPole, random play', 'improved']:.0f} of 500 steps",
    ]
    readme = " ".join((ROOT / "README.md").read_text().split())
    assert [figure for figure in figures if figure not in readme] == []


def test_the_verdicts_that_the_readme_and_the_front_page_state_survive_resampling():
    stated = (
        verdicts.verdicts(results.read("sweep-500")).groupby("claim").first().loc[["H3", "4 of 8"]]
    )
    assert stated.verdict.tolist() == ["supported", "not supported"]
    assert stated.survives.min() >= 0.95


def test_one_setting_gives_the_address_and_the_launch_button(tmp_path):
    wheel = tmp_path / "my book" / "flexibit-1-py3-none-any.whl"
    without, given = (
        yaml.safe_load(configured({}, wheel, each)) for each in (None, "https://github.com/a/b")
    )
    assert f'"{wheel.name}[notebooks]"' in without["parse"]["myst_substitutions"]["install"]
    assert tmp_path.name not in str([without, given])
    assert '@ git+https://github.com/a/b"' in given["parse"]["myst_substitutions"]["install"]
    buttons = [  # as the theme is finally told them
        get_final_config(user_yaml=each, cli_config={"latex_individualpages": False})[0][
            "html_theme_options"
        ].get("launch_buttons", {})
        for each in (without, given)
    ]
    assert [[key for key in each if key.endswith("_url")] for each in buttons] == [
        [],
        ["binderhub_url"],
    ]
