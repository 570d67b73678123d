import os
import subprocess
import sys
import sysconfig

import pytest

from harness.programs import ROOT, require

PROGRAM = """
import importlib.resources, streameval
page = importlib.resources.files("streameval.export") / "page"
needed = ["index.html", "cards/index.js", "vendor/preact.umd.js", "vendor/htm.umd.js", "vendor/uPlot.iife.min.js"]
needed += [f"vendor/LICENSE.{name}" for name in ("preact", "htm", "uplot")]
print(streameval.__file__, all((page / name).is_file() for name in needed))
"""


def run(*command, **options):
    return subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True, **options).stdout


def test_a_wheel_runs_outside_the_checkout_with_only_its_own_dependencies(tmp_path):
    run(sys.executable, "-m", "uv", "build", "--wheel", "--out-dir", tmp_path, ROOT)
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "env")
    python = tmp_path / "env/bin/python"
    run(sys.executable, "-m", "uv", "pip", "install", "--python", python, *tmp_path.glob("*.whl"))
    (tmp_path / "both.csv").write_text("score,label\n0.9,1\n0.8,0\n")
    command = [
        tmp_path / "env/bin/streameval",
        "replay",
        "--task=binary",
        "--predictions=both.csv",
        "--format=prometheus",
    ]
    assert 'streameval_precision{model="default",monitor="default",window="all"} 0.5' in run(*command, cwd=tmp_path)
    assert run(
        python,
        "-c",
        "import streameval.daemon.run, streameval.daemon.demo.run, streameval.daemon.check.run;" + PROGRAM,
        cwd=tmp_path,
    ).endswith(" True\n")


def test_it_installs_from_a_git_url(tmp_path):
    require("git", "install git")
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", tmp_path / "site", f"git+{ROOT.as_uri()}")
    paths = os.pathsep.join((str(tmp_path / "site"), sysconfig.get_path("purelib")))
    found = run(sys.executable, "-S", "-c", PROGRAM, cwd=tmp_path, env=os.environ | {"PYTHONPATH": paths})
    assert found == f"{tmp_path / 'site/streameval/__init__.py'} True\n"


def test_a_command_loads_pandas_only_if_it_is_asked_for():
    script = """
import sys, pyarrow
from streameval.cli.tuning import tune_for_batches
tune_for_batches()
pyarrow.array([1])
assert "pandas" not in sys.modules
import pandas
assert pyarrow.Table.from_pandas(pandas.DataFrame({"a": [1]})).to_pydict() == {"a": [1]}
"""
    subprocess.run([sys.executable, "-c", script], check=True)
