PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo test test-slow lint docs docs-examples benchmarks constraints

demo: $(INSTALLED)
	$(BIN)/python workflows/make_data.py
	$(BIN)/riskgraph run workflows/classification.yaml

test: $(INSTALLED)
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal -m "not slow"

test-slow: $(INSTALLED)
	$(BIN)/pytest -q -n 3 --dist worksteal -m slow

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(INSTALLED)
	$(BIN)/mkdocs build --strict

# Rewrites the output and the pictures that the manual shows.
docs-examples: $(INSTALLED)
	$(BIN)/python docs/tools/examples.py

benchmarks: $(INSTALLED)
	$(BIN)/pip install -q -c constraints.txt -e ".[benchmarks]"
	for name in small grids speed targets survival tuning budgets cluster scale large growth analysis reading; do $(BIN)/python benchmarks/$$name.py || exit; done
	$(BIN)/python benchmarks/automl.py --peers .venv/peers

# Pins what is installed now.
constraints:
	$(BIN)/pip freeze --exclude-editable > constraints.txt

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c constraints.txt -e ".[dev]"
	touch $@
