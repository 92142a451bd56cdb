PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

PYTEST := $(BIN)/python -m pytest --numprocesses 2 --dist worksteal

# Without bytecode caches, every process that a test starts would compile the project again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help demo test test-fast lint format docs bench

help: ## list these commands
	@grep -E '^[a-z-]+:.*## ' Makefile | sed 's/:.*## /\t/'

demo: .venv/.base ## fit a real dataset twice, the second time from the anchors of the first
	$(BIN)/python examples/demo.py

test: .venv/.dev ## run all tests
	$(PYTEST)

test-fast: .venv/.test ## run the tests that are not slow and need no extra
	$(PYTEST) -m "not slow and not extra"

lint: .venv/.dev ## check style and types
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

format: .venv/.dev ## apply the style
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

docs: .venv/.dev ## regenerate the API reference, and the tutorial's output and screenshot
	$(BIN)/python docs/generate_api.py
	$(BIN)/python docs/generate_tutorial.py

bench: .venv/.base ## benchmark the tables in DATA=directory, and compare with the recorded results
	$(BIN)/python benchmarks/run.py $(DATA)
	$(BIN)/python benchmarks/compare.py benchmarks/results/dev.csv benchmarks/scratch/results.csv

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

.venv/.test: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	@touch $@ .venv/.base

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev,all]'
	@touch $@ .venv/.base .venv/.test
