from reference import TINY

import flexibit as fb
from flexibit import paper
from flexibit.experiments import verdicts
from flexibit.experiments.own_data import Material, trials


def tasks(step):
    return {"bc": "bc", "mine": lambda g: fb.Mask(g.t != step, g.t == step)}


def test_a_sweep_runs_on_any_data_and_schemes_and_is_keyed_on_both(world, tmp_path):
    def run(data, step, **options):
        common = {"recipe": TINY, "snippets": 20, "runs": tmp_path, "workers": 1, "progress": False}
        return fb.sweep(data, schemes="random", tasks=tasks(step), **common, **options)

    data = world.sample(40)
    table = run(data, 3, seeds=2, backbones=["transformer", "gru"])
    assert len(table) == 2 * 2 * 5 * 2 and "excess" not in table
    cells = verdicts.figure6(table, "loss")
    assert list(cells) == ["bc", "mine"] and {"mine", "random+finetune, gru"} <= set(cells.index)
    assert verdicts.verdicts(table).claim.tolist() == ["4 of 8", "6 of 8"]
    assert "random, gru" in [
        label.get_text() for label in paper.figure6(table).axes[0].get_yticklabels()
    ]
    assert run(data, 3, seeds=2, backbones=["transformer", "gru"]).equals(table)  # the times too
    for episodes, step in (world.sample(40, seed=1), 3), (data, 4):
        jobs = trials(
            Material.of(episodes, "random", tasks(step)), [0, 1], recipe=TINY, snippets=20
        )
        assert not {job.key for _, job in jobs} & set(table.key)
    same = trials(Material.of(data, "random", tasks(3)), [0, 1], recipe=TINY, snippets=20)
    assert {job.key for _, job in same} <= set(table.key)


def test_given_a_truth_it_scores_the_excess(world, exact):
    material = Material.of(world.sample(40), "random", "bc", truth=exact)
    (_, job), *_ = trials(material, [0], recipe=TINY, snippets=20)
    assert job.run(None)[0][0]["excess"] > 0
