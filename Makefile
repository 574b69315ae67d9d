PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin

.PHONY: demo test faults lint e2e bench fuzz deb clean

demo: $(VENV)/.installed ## Plan, apply, status and uninstall on a sample node
	@PATH="$(CURDIR)/$(BIN):$$PATH" sh examples/demo.sh

test: $(VENV)/.developing ## The tests that need no root
	$(BIN)/pytest -q -n auto tests/unit

faults: $(VENV)/.developing ## Kill schedpatch, and fail its writes, at every step
	SCHEDPATCH_EVERY_STEP=1 $(BIN)/pytest -q -n auto tests/unit/faults

lint: $(VENV)/.developing
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Lab nodes mostly wait, so more of them run at once than there are cores.
e2e: $(VENV)/.developing ## Real schedulers and real nodes; needs root and micromamba
	$(BIN)/pytest -q -n 2 tests/schedulers
	$(BIN)/pytest -q -n 3 --dist loadfile --durations 10 tests/e2e

bench: $(VENV)/.developing
	$(BIN)/python -m bench

fuzz: $(VENV)/.developing
	$(BIN)/pip install -q -c constraints.txt atheris
	$(BIN)/python -m tests.fuzz

deb: $(VENV)/.installed
	$(BIN)/python packaging/deb/build.py

clean:
	rm -rf $(VENV) build dist

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -c constraints.txt -e .
	@touch $@

$(VENV)/.developing: $(VENV)/.installed
	$(BIN)/pip install -q -c constraints.txt -e '.[dev]'
	@touch $@
