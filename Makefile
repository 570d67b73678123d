PYTHON ?= python3
DEV := .venv/bin
WORKERS ?= 4
# Files go in the order of their names. By their number of tests, the few slow ones would come last.
PARALLEL := -n $(WORKERS) --dist loadfile --no-loadscope-reorder

.PHONY: demo test lint test-crash test-spark test-mutants test-oldest bench bench-smoke docs

demo: .venv-demo/installed
	.venv-demo/bin/streameval demo $(ARGS)

test: lint
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(DEV)/pytest $(PARALLEL) $(ARGS)

lint: .venv/installed
	$(DEV)/ruff check .
	$(DEV)/ruff format --check .
	$(DEV)/mypy
	$(DEV)/lint-imports

test-crash: .venv/installed
	STREAMEVAL_KILLS=100 $(DEV)/pytest tests/daemon/test_crashes.py

test-spark: .venv/spark-tests-installed
	$(DEV)/pytest -m long_spark tests/cluster $(ARGS)

test-mutants: .venv/mutmut-installed
	rm -rf .cache/mutants
	OPENBLAS_NUM_THREADS=1 $(DEV)/mutmut run --max-children $(WORKERS) $(ARGS)
	$(DEV)/mutmut results

test-oldest:
	$(PYTHON) -m venv --clear .cache/oldest
	sed -nE 's/.*"([A-Za-z0-9_-]+)(\[.*\])?>=([0-9.]+).*/\1==\3/p' pyproject.toml > .cache/oldest/floors.txt
	.cache/oldest/bin/pip install --quiet --disable-pip-version-check -c .cache/oldest/floors.txt -e '.[dev]'
	.cache/oldest/bin/pytest $(PARALLEL) $(ARGS)

bench: .venv/installed
	$(DEV)/python -m benchmarks $(ARGS)

bench-smoke: .venv/installed
	$(DEV)/python -m benchmarks --scale 0.002 $(ARGS)

docs: .venv/installed
	$(DEV)/python -m tests.support.metric_reference > docs/metric-names.md
	cp deploy/prometheus/alerts.yml deploy/helm/streameval/files/alerts.yml

.venv-demo/installed: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install --quiet --disable-pip-version-check -e .
	touch $@

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(DEV)/pip install --quiet --disable-pip-version-check -e '.[dev]'
	touch $@

.venv/mutmut-installed: .venv/installed
	$(DEV)/pip install --quiet --disable-pip-version-check -e '.[mutants]'
	touch $@

.venv/spark-tests-installed: .venv/installed
	$(DEV)/pip install --quiet --disable-pip-version-check -e '.[spark-tests]'
	touch $@
