"""Assembles the commands. Each imports what only it needs inside its function, so that the others start quickly."""

import gc
import sys
from typing import Annotated

import typer

from streameval.cli.backfill import backfill
from streameval.cli.backtest import backtest
from streameval.cli.check import check
from streameval.cli.demo import demo
from streameval.cli.explain import explain
from streameval.cli.init import init
from streameval.cli.options import TakesPaths
from streameval.cli.replay import replay
from streameval.cli.run import run
from streameval.cli.sql import sql
from streameval.cli.tuning import tune_for_batches
from streameval.core import logs
from streameval.core.errors import Failure

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command()(run)
app.command(cls=TakesPaths)(init)
app.command(cls=TakesPaths)(replay)
app.command(cls=TakesPaths)(explain)
app.command(cls=TakesPaths)(backtest)
app.command(cls=TakesPaths)(backfill)
app.command()(sql)
app.command()(demo)
app.command()(check)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"streameval {version('streameval')}")
        raise typer.Exit


@app.callback()
def _streameval(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version and exit.")] = False,
) -> None:
    """Live model quality from Kafka, as Prometheus gauges."""


def main() -> None:
    tune_for_batches()
    try:
        app(prog_name="streameval")
    except Failure as failure:
        print(f"streameval: {logs.redacted(str(failure))}", file=sys.stderr)
        sys.exit(failure.exit_code)
    finally:
        gc.freeze()  # or Python would search every object for cycles as it exits
