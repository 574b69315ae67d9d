PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin

.PHONY: demo quick test faults lint schedulers e2e chaos bench fuzz deb dist generated clean

demo: $(VENV)/.installed ## Plan, apply, status and uninstall on a sample node
	@PATH="$(CURDIR)/$(BIN):$$PATH" sh examples/demo.sh

quick: lint test ## What a change usually needs

test: $(VENV)/.developing ## The tests that need no root
	$(BIN)/pytest -q -n auto --dist worksteal tests/unit

faults: $(VENV)/.developing ## Kill schedpatch, and fail its writes, at every step
	SCHEDPATCH_EVERY_STEP=1 $(BIN)/pytest -q -n auto --dist worksteal tests/unit/faults

lint: $(VENV)/.developing
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

schedulers: $(VENV)/.developing ## Real schedulers against a stub API server; needs micromamba
	$(BIN)/pytest -q -n auto --dist worksteal tests/schedulers

# Lab nodes mostly wait, so more of them run at once than there are cores. tests/e2e/conftest.py sets the order.
e2e: $(VENV)/.developing ## Real nodes; needs root and micromamba
	$(BIN)/pytest -q -n 4 --dist loadgroup --no-loadscope-reorder --durations 10 tests/e2e

chaos: $(VENV)/.developing ## The long form of the seeded test on three nodes; needs what e2e does
	SCHEDPATCH_ROUNDS=$${SCHEDPATCH_ROUNDS:-30} $(BIN)/pytest -q -x tests/e2e/test_chaos.py

bench: $(VENV)/.developing
	$(BIN)/python -m bench

fuzz: $(VENV)/.developing
	$(BIN)/pip install -q -c constraints.txt atheris
	$(BIN)/python -m tests.fuzz

deb: $(VENV)/.installed
	$(BIN)/python packaging/deb/build.py

dist: $(VENV)/.installed ## A release's files, in dist/
	$(BIN)/python packaging/dist.py $(DIST_OPTIONS)

generated: $(VENV)/.installed ## The CRD, the JSON Schema and the plain manifests; needs helm
	$(BIN)/python packaging/schema/generate.py
	sh packaging/manifests/render.sh

clean:
	rm -rf $(VENV) build dist

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -c constraints.txt -e .
	@touch $@

$(VENV)/.developing: $(VENV)/.installed
	$(BIN)/pip install -q -c constraints.txt -e '.[dev]'
	@touch $@
