PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint soak

demo: .venv/.runtime
	@$(BIN)/triage demo --why

# More workers than a small machine has cores, since many tests wait for a stall.
test: .venv/.dev
	$(BIN)/python -m compileall -q src
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -n 5 --dist loadgroup

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

soak: .venv/.runtime
	$(BIN)/python benchmarks/soak.py
	$(BIN)/python benchmarks/recorder_kills.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.runtime: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

# Compiling all of torch would take longer than the rest of the install, and the tests import little of it.
# That part is compiled here, since each worker would else compile it at the same time.
.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable '.[dev]'
	PYTHONDONTWRITEBYTECODE= $(BIN)/python -c 'import torch._dynamo, textual.app'
	cp tests/rare_gc.pth .venv/lib/python*/site-packages/
	touch $@ .venv/.runtime
