# Each target first makes the environment that it needs, in .venv.
PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
ENVIRONMENT := .venv/installed
# Packages that the plugin's tests put on the path for some runs of mypy only.
OVERLAYS := .venv/oldest-mypy/installed .venv/stubs/installed

.PHONY: test demo lint examples download fuzz bench vsix editors environment

test: environment
	$(BIN)/pytest -n 2 --dist loadfile

demo: $(ENVIRONMENT)
	$(BIN)/python examples/demo.py

lint: $(ENVIRONMENT)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# The examples as a user's tools see them. ruff and pyright run with their default settings.
examples: $(ENVIRONMENT)
	$(BIN)/mathflow check --strict examples
	$(BIN)/mypy examples
	$(BIN)/ruff check --isolated examples
	$(BIN)/pyright --pythonpath $(BIN)/python examples

download: $(ENVIRONMENT)
	$(BIN)/pytest -m download

# Every seeded test, with ten or more times as many draws as `make test` gives it.
fuzz: export MATHFLOW_EXAMPLES ?= 120
fuzz: export MATHFLOW_SEEDS ?= 0:600
fuzz: export MATHFLOW_MUTANTS ?= 50
fuzz: export MATHFLOW_SCRIPTS ?= 0:600
fuzz: export MATHFLOW_OPTIMIZER_PROGRAMS ?= 300
fuzz: export MATHFLOW_NESTED_MODELS ?= 400
fuzz: export MATHFLOW_EDIT_RUNS ?= 20
fuzz: $(ENVIRONMENT)
	$(BIN)/pytest tests/shapes tests/ops/test_rules.py tests/ops/test_layers.py \
		tests/test_random_programs.py tests/optimize/test_random_programs.py tests/cli/test_fuzzing.py \
		tests/test_random_scripts.py tests/check/test_lemmas.py tests/check/test_workspace.py

bench: $(ENVIRONMENT)
	$(BIN)/python -m benchmarks

# The extension for VS Code, as editors/vscode/mathflow.vsix.
vsix:
	cd editors/vscode && npm install --no-audit --no-fund && npm run package

# The language server in real editors. docs/editors.md lists the programs that this needs.
editors: $(ENVIRONMENT) vsix
	$(BIN)/pytest -rP tests/lsp/clients/trials.py

environment: $(ENVIRONMENT) $(OVERLAYS)

$(ENVIRONMENT): requirements/dev.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("mathflow needs Python 3.11 or newer: name one, as in make PYTHON=python3.12")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(PIP) -r requirements/dev.txt
	$(PIP) --no-deps --no-build-isolation --editable .
	touch $@

.venv/%/installed: requirements/%.txt | $(ENVIRONMENT)
	rm -rf $(@D)
	$(PIP) --no-deps --target $(@D) -r $<
	touch $@
