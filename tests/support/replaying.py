"""Running commands on files, in this process."""

from typer.testing import CliRunner

from harness.daemon import Page
from streameval.cli.main import app
from streameval.core.errors import ConfigError, Failure


def command(*arguments):
    done = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def refusal(*arguments):
    done = CliRunner().invoke(app, list(map(str, arguments)))
    assert isinstance(done.exception, ConfigError | Failure), done.output
    return str(done.exception)


def replayed(*arguments):
    task = (
        [] if "-c" in arguments or any(one.startswith("--task") for one in map(str, arguments)) else ["--task=binary"]
    )
    return Page(command("replay", *task, *arguments, "--format=prometheus"))
