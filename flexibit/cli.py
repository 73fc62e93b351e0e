"""The ``flexibit`` command."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from . import __version__

# The library is imported only once there is work to do, so that --help answers at once.
SHIPPED = Path(__file__).with_name("shipped")


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="flexibit", description="Reproduce the FlexiBiT paper.")
    top.add_argument("--version", action="version", version=f"flexibit {__version__}")
    stages = sorted(path.stem for path in SHIPPED.glob("*.json"))
    commands = top.add_subparsers(dest="command", required=True)
    again = commands.add_parser("reproduce", help="retrain the shipped models and results")
    again.add_argument("stages", nargs="*", help=f"any of {', '.join(stages)} (default: all)")
    written = "folder for the tables and weights (default: %(default)s)"
    again.add_argument("--out", type=Path, default="flexibit-results", help=written)
    again.add_argument("--runs", type=Path, help="folder of finished runs (default: OUT/runs)")
    again.add_argument("--seeds", type=int, help="for the sweeps (default: 18 at 500, else 3)")
    again.add_argument("--device", default="cpu", help="where to train, such as cuda")
    where = again.add_mutually_exclusive_group()
    where.add_argument("--workers", type=int, help="local processes (default: one for each core)")
    where.add_argument("--scheduler", help="address of a Dask scheduler (needs the dask extra)")
    draw = commands.add_parser("figures", help="draw Figures 1, 3, 5 and 6")
    draw.add_argument("--out", type=Path, required=True, help="folder for the figures")
    draw.add_argument("--format", choices=["png", "svg", "pdf"], default="png")
    draw.add_argument(
        "--results",
        type=Path,
        default=SHIPPED,
        help="folder that `reproduce` wrote (default: the shipped results)",
    )
    return top


def main(arguments: Sequence[str] | None = None) -> None:
    args = parser().parse_args(arguments)
    try:
        if args.command == "reproduce":
            from .experiments.reproduce import reproduce

            where = {"workers": args.workers, "scheduler": args.scheduler, "device": args.device}
            reproduce(args.stages, args.out, args.runs or args.out / "runs", args.seeds, **where)
            print(f"Wrote the results to {args.out}")
        else:
            from .paper import write_figures

            print(*write_figures(args.out, args.format, args.results), sep="\n")
    except (ValueError, OSError, RuntimeError, ImportError) as error:
        sys.exit(f"flexibit: {error}")
    except KeyboardInterrupt:
        sys.exit("flexibit: stopped. The same command carries on from the finished runs.")


if __name__ == "__main__":
    main()
