PYTHON ?= python3
DEV := .venv/bin
WORKERS ?= 3

.PHONY: demo test lint test-crash test-flink bench docs

demo: .venv-demo/installed
	.venv-demo/bin/streameval demo $(ARGS)

test: lint
	$(DEV)/pytest -n $(WORKERS) --dist loadfile -m "not flink" $(ARGS)

lint: .venv/installed
	$(DEV)/ruff check .
	$(DEV)/ruff format --check .
	$(DEV)/mypy
	$(DEV)/lint-imports

test-crash: .venv/installed
	STREAMEVAL_KILLS=100 $(DEV)/pytest tests/app/daemon/test_crashes.py

test-flink: .venv/installed
	$(DEV)/pytest -m flink tests/flink $(ARGS)

bench: .venv/installed
	$(DEV)/python -m benchmarks $(ARGS)

docs: .venv/installed
	$(DEV)/python -m tests.support.metric_reference > docs/metric-names.md

.venv-demo/installed: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install --quiet --disable-pip-version-check -e .
	touch $@

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(DEV)/pip install --quiet --disable-pip-version-check -e '.[dev]'
	touch $@
