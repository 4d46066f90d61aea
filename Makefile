PYTHON ?= python3
BIN := .venv/bin
UV := .bootstrap/bin/uv

.PHONY: setup demo test test-slow lint docs docs-outputs

setup: .venv/ready

# uv finds or fetches Python 3.12, so any Python 3 can start the build.
$(UV):
	$(PYTHON) -m venv .bootstrap
	.bootstrap/bin/pip install --quiet uv

# Only what the command needs.
.venv/command: pyproject.toml constraints.txt | $(UV)
	$(UV) venv --quiet --allow-existing --python ">=3.12" .venv
	$(UV) pip install --quiet --python .venv --constraint constraints.txt --editable .
	touch $@

.venv/ready: .venv/command
	$(UV) pip install --quiet --python .venv --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: .venv/command
	$(BIN)/bestline fit examples/simulated_drag.csv "force ~ speed" --over "speed=normal(20,4)" --out out/demo

test: setup
	$(BIN)/pytest -n 2

test-slow: setup
	$(BIN)/pytest -n 2 -m slow

docs: setup
	PYTHONPATH=docs/tools $(BIN)/zensical build --clean --strict

docs-outputs: setup
	$(BIN)/python docs/tools/regenerate.py

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
