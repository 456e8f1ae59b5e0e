PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-cluster lint bench

demo: .venv/installed
	$(BIN)/firstsight demo --rate 10000 --report report.html

# Kernels are compiled first, and once, so that no test has to wait for them.
test: .venv/installed-dev
	$(BIN)/python -m firstsight_worker.warmup
	PATH="$(CURDIR)/.venv/tools/bin:$$PATH" $(BIN)/pytest --numprocesses 3 $(ARGS)

# One at a time: each of these starts brokers of its own.
test-cluster: .venv/installed-dev
	$(BIN)/python -m firstsight_worker.warmup
	$(BIN)/pytest tests/cluster $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

bench: .venv/installed-dev
	$(BIN)/pip install --quiet --constraint requirements-dev.txt --editable '.[bench]'
	$(BIN)/python -m benchmarks.speed $(ARGS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 14) and "Python 3.14 or later is needed: make PYTHON=python3.15")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml requirements-dev.txt | $(BIN)/python
	@echo "Installing into .venv"
	$(BIN)/pip install --quiet --constraint requirements-dev.txt --editable .
	@touch $@

.venv/installed-dev: pyproject.toml requirements-dev.txt | $(BIN)/python
	$(BIN)/pip install --quiet --constraint requirements-dev.txt --editable '.[dev]'
	@touch $@ .venv/installed
