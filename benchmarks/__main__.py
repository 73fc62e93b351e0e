"""Run the benchmarks, or those that are named, one at a time on one thread."""

import argparse

import torch

from flexibit.experiments import results

from . import defaults, gaps, luck, planning, playground, queries, scale, step, training, unseen

BENCHMARKS = {
    "training": training.measure,
    "step": step.measure,
    "defaults": defaults.measure,
    "unseen": unseen.measure,
    "gaps": gaps.measure,
    "luck": luck.measure,
    "queries": queries.measure,
    "planning": planning.measure,
    "scale": scale.measure,
    "playground": playground.measure,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(BENCHMARKS)}")
    names = parser.parse_args().names or list(BENCHMARKS)
    if unknown := set(names) - set(BENCHMARKS):
        parser.error(f"unknown benchmark {unknown.pop()!r}")
    torch.set_num_threads(1)
    for name in names:
        if (table := BENCHMARKS[name]()) is not None:
            print(f"\n{name}\n{table.to_string(index=False, float_format='{:.4g}'.format)}\n")
            results.write(name, table, results.BENCHMARKS, command=f"make bench ONLY={name}")


if __name__ == "__main__":
    main()
