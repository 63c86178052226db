PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: demo test lint bench bench-cluster pins

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: $(INSTALLED)
	$(BIN)/isoline run examples/demo --echo-backends

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(BIN)/pytest --numprocesses 2 --quiet

bench: $(INSTALLED)
	$(BIN)/python -m bench.files

# For example: make bench-cluster ARGS="hosts=100,1000 paths"
bench-cluster: $(INSTALLED)
	$(BIN)/python -m bench.cluster $(ARGS)

# Locks what .venv has. Run it after you change a range in pyproject.toml, or upgrade a package there.
pins:
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	$(BIN)/pip freeze --exclude-editable > constraints.txt

.PHONY: test-cluster chaos cluster-up cluster-down

test-cluster: $(INSTALLED)
	$(BIN)/python -m testcluster test

chaos: $(INSTALLED)
	$(BIN)/python -m testcluster chaos

cluster-up: $(INSTALLED)
	$(BIN)/python -m testcluster up

cluster-down: $(INSTALLED)
	$(BIN)/python -m testcluster down

.PHONY: manifests

# Run after a change to the chart or to a record of ours.
manifests: $(INSTALLED)
	$(BIN)/python -m deploy.generate
