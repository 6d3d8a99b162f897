VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
BIN := .venv/bin
PEERS := .venv-peers/bin

.PHONY: demo test lint test-lowest test-peers test-windows bench protos fixtures

demo: .venv/.run
	$(BIN)/tfwire show examples/logs
	$(BIN)/tfwire export examples/logs -o build/demo/scalars.csv --force
	$(BIN)/tfwire report examples -o build/demo/report.html --force
	@echo "Wrote build/demo/scalars.csv and build/demo/report.html"

test: .venv/.dev
	$(BIN)/pytest --ignore tests/peers

lint: .venv/.dev node_modules/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npm run --silent lint

test-lowest: .venv-lowest/.lowest
	.venv-lowest/bin/pytest --ignore tests/peers

test-peers: .venv-peers/.peers
	$(PEERS)/pytest tests/peers

test-windows: .venv-windows/.windows
	$(BIN)/python -m tests.browser.programs scripts/wine.sh -m pytest --ignore tests/peers

# One suite alone: make bench SUITES=scalars
bench: .venv-peers/.peers .venv-tensorboard/.tensorboard
	$(PEERS)/python -m benchmarks $(SUITES)

protos: .venv/.dev
	$(BIN)/python scripts/generate_protos.py

fixtures: .venv-peers/.peers
	$(PEERS)/python scripts/generate_fixtures.py

.venv/.run: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.dev: .venv/.run
	$(BIN)/pip install --quiet --editable '.[test,dev,protos,dask,stores-test,s3-test]'
	touch $@

node_modules/.installed: package.json
	npm install --silent --no-package-lock --no-audit --no-fund
	touch $@

# Each lower bound of the dependencies becomes a pin.
.venv-lowest/.lowest: pyproject.toml
	$(PYTHON) -m venv .venv-lowest
	sed -n '/^dependencies/,/^]/s/ *"\(.*\)>=\(.*\)",/\1==\2/p' pyproject.toml > .venv-lowest/pins.txt
	.venv-lowest/bin/pip install --quiet --editable '.[test]' --requirement .venv-lowest/pins.txt
	touch $@

.venv-peers/.peers: pyproject.toml
	$(PYTHON) -m venv .venv-peers
	$(PEERS)/pip install --quiet --editable '.[test,peers]'
	# It asks for the package "tensorflow", which would overwrite tensorflow-cpu with the large GPU build.
	$(PEERS)/pip install --quiet --no-deps tf-keras
	touch $@

# For the viewer's benchmark. TensorBoard starts quickest where TensorFlow is not installed.
.venv-tensorboard/.tensorboard:
	$(PYTHON) -m venv .venv-tensorboard
	.venv-tensorboard/bin/pip install --quiet tensorboard
	touch $@

.venv-windows/python/python.exe:
	micromamba create --quiet --yes --prefix $(CURDIR)/.venv-windows/python --platform win-64 --channel conda-forge python=$(VERSION)

# Unlike pip, uv can choose the packages for another system.
.venv-windows/.windows: .venv-windows/python/python.exe .venv/.dev
	$(BIN)/uv pip install --quiet --python $(BIN)/python --python-platform x86_64-pc-windows-msvc --python-version $(VERSION) \
		--target .venv-windows/python/Lib/site-packages '.[test,dask,stores-test,s3-test,protos]'
	# The commands that it installs are for this system, though, and protoc calls one of them.
	mkdir -p .venv-windows/python/Scripts
	printf '%s\n' '@"%~dp0..\python.exe" -m mypy_protobuf.main' > .venv-windows/python/Scripts/protoc-gen-mypy.bat
	touch $@
