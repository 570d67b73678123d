"""usage: python -m benchmarks [--scale FRACTION] [NAME...]"""

import argparse
import compileall
import importlib

from harness.programs import ROOT

NAMES = (
    "windows",
    "replay",
    "kafka",
    "live",
    "monitors",
    "series",
    "state",
    "ledger",
    "spark",
    "costs",
    "tasks",
    "detection",
    "accuracy",
    "estimates",
    "paging",
    "regimes",
    "backtest",
    "suspects",
    "explain",
    "features",
    "vectors",
    "sampling",
    "proxy",
    "tables",
    "projections",
    "ranking",
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(NAMES)}; by default all")
    parser.add_argument("--scale", type=float, default=1.0, help="a fraction of the full size")
    arguments = parser.parse_args()
    compileall.compile_dir(ROOT / "streameval", quiet=1)  # as pip has done for the peers
    for name in arguments.names or NAMES:
        if name not in NAMES:
            parser.error(f"there is no benchmark {name}")
        print(f"\n## {name}\n", flush=True)
        importlib.import_module(f"benchmarks.{name}").run(arguments.scale)


if __name__ == "__main__":
    main()
