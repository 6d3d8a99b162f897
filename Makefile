PYTHON ?= python3
BIN := .venv/bin
PEERS := .venv-peers/bin

.PHONY: demo test lint test-peers bench protos

demo: .venv/.run
	$(BIN)/tfwire show examples/logs

test: .venv/.dev
	$(BIN)/pytest --ignore tests/peers

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-peers: .venv-peers/.peers
	$(PEERS)/pytest tests/peers

# One suite alone: make bench SUITES=scalars
bench: .venv-peers/.peers
	$(PEERS)/python -m benchmarks $(SUITES)

protos: .venv/.dev
	$(BIN)/python scripts/generate_protos.py

.venv/.run: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.dev: .venv/.run
	$(BIN)/pip install --quiet --editable '.[test,dev,dask]'
	touch $@

.venv-peers/.peers: pyproject.toml
	$(PYTHON) -m venv .venv-peers
	$(PEERS)/pip install --quiet --editable '.[test,peers]'
	touch $@
