PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
TORCH := $(shell grep -o 'torch==[0-9.]*' pyproject.toml)

# Numba's cache misses a change to a callee in another file, so each state of the code has its own.
COMPILED := $(sort $(shell find src/slicewise/_backends src/slicewise/kernels -name '*.py'))
export NUMBA_CACHE_DIR := $(CURDIR)/.numba_cache/$(firstword $(shell cat $(COMPILED) | cksum))

.PHONY: demo test test-lowest test-triton lint format benchmark docs

demo: $(VENV)/.installed
	mkdir -p output
	$(BIN)/slicewise sum data/letters.csv.gz -o output/letters_sums.csv --seed 0
	@# The status 1 of compare says that it found a change.
	$(BIN)/slicewise compare data/letter_o.csv data/letter_q.csv --seed 0 \
		--html output/letters_report.html || test $$? = 1

test: lint
	$(BIN)/pytest -n 2

# The tests, on the lowest version that pyproject.toml allows of each dependency.
test-lowest:
	mkdir -p build
	grep -oE '"[a-z0-9-]+(\[[a-z,]+\])?>=[0-9.]+' pyproject.toml \
		| sed -E 's/"|\[.*\]//g; s/>=/==/' > build/lowest.txt
	$(MAKE) build/lowest/.installed-dev VENV=build/lowest PIP_CONSTRAINT=$(CURDIR)/build/lowest.txt
	build/lowest/bin/pytest -n 2

# Two processes, since Triton chooses its interpreter at import.
test-triton: $(VENV)/.installed-dev
	$(BIN)/pip install --quiet --editable '.[dev,triton]'
	TRITON_INTERPRET=1 $(BIN)/pytest tests/triton/test_kernels.py
	$(BIN)/pytest tests/triton/test_compiling.py

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

format: $(VENV)/.installed-dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

benchmark: $(VENV)/.installed-benchmark
	$(BIN)/python -m benchmarks $(ARGS)

docs: $(VENV)/.installed-dev
	$(BIN)/mkdocs build --strict --site-dir build/site

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

# torch comes first, or a package that depends on it would bring the newest, of several gigabytes.
$(VENV)/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet '$(TORCH)'
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ $(VENV)/.installed

$(VENV)/.installed-benchmark: $(VENV)/.installed-dev
	$(BIN)/pip install --quiet --editable '.[dev,benchmark]'
	touch $@
