# Every target sets up what it needs, in a virtual environment. It takes Python 3.11+ and make.
PYTHON ?= python3
VENV ?= .venv
BENCH_VENV ?= .venv-bench
MXNET_VENV ?= .venv-mxnet
MXNET_BASE_PYTHON ?= python3.11
NEWEST_PYTHON ?= python3.13
ARGS ?=

BIN := $(abspath $(VENV))/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
PACKAGE := pyproject.toml setup.py $(wildcard src/recordbeam/native/*.[ch])
TREE := build/tree
# Linux's plain torch is a CUDA build of several GB.
TORCH := torch==2.13.0$(if $(filter Linux,$(shell uname)),+cpu)

export PATH := $(BIN):$(abspath $(VENV))/node/node_modules/.bin:$(PATH)
WITH_MXNET := $$(test -f $(MXNET_VENV)/.ready && \
	echo RECORDBEAM_MXNET_PYTHON=$(abspath $(MXNET_VENV))/bin/python)

.PHONY: help demo test versions lint bench fuzz peers
.NOTPARALLEL:

help:
	@echo "make demo    build a dataset of handwritten digits, read it back and train on it"
	@echo "make test    run the tests (ARGS go to pytest)"
	@echo "make versions  run the core tests on the lowest dependencies, and on Python 3.13"
	@echo "make lint    ruff, strict mypy and the import rules"
	@echo "make bench   measure speed and memory beside the peers (ARGS=--help for options)"
	@echo "make fuzz    fuzz the parsers and the C extension"

demo: $(VENV)/.demo
	$(BIN)/python examples/demo.py

test: $(VENV)/.dev peers
	env $(WITH_MXNET) $(BIN)/python -m pytest -q -rs --numprocesses auto --maxprocesses 4 \
		--dist loadfile $(ARGS)

versions: $(VENV)/.dev
	.ci/versions $(NEWEST_PYTHON)

# mypy and import-linter need the package as it is installed, with transforms/ and pipelines/ in it.
lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf $(TREE)/recordbeam && mkdir -p $(TREE)
	cp -Rp src/recordbeam $(TREE)/ && cp -Rp transforms pipelines $(TREE)/recordbeam/
	cd $(TREE) && $(BIN)/mypy --config-file "$(CURDIR)/pyproject.toml" recordbeam
	cd $(TREE) && $(BIN)/lint-imports --no-cache "$(CURDIR)/.importlinter"

# Beam imports Google's clients wherever they are installed, so this environment has none.
bench:
	@$(MAKE) --silent --no-print-directory VENV=$(BENCH_VENV) $(BENCH_VENV)/.bench
	-@$(MAKE) --silent --no-print-directory $(MXNET_VENV)/.ready
	env $(WITH_MXNET) $(BENCH_VENV)/bin/python -m benchmarks $(ARGS)

fuzz: $(VENV)/.dev $(VENV)/.fuzz
	$(BIN)/python -m fuzz $(ARGS)

# Not every machine can have these. What needs a missing one is skipped, and says so.
peers: $(VENV)/.dev
	@for ready in $(VENV)/.torch $(VENV)/.azurite $(MXNET_VENV)/.ready; do \
		$(MAKE) --silent --no-print-directory $$ready || echo "Going on without $$ready."; \
	done

$(VENV)/pyvenv.cfg:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
	"recordbeam needs Python 3.11 or newer. Name one with: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.demo $(VENV)/.dev $(VENV)/.bench: $(VENV)/.%: $(PACKAGE) | $(VENV)/pyvenv.cfg
	$(PIP) --editable '.[$*]'
	@touch $@

$(VENV)/.fuzz: | $(VENV)/pyvenv.cfg
	$(PIP) atheris
	@touch $@

$(VENV)/.torch: | $(VENV)/pyvenv.cfg
	$(PIP) $(TORCH)
	@touch $@

$(VENV)/.azurite: | $(VENV)/pyvenv.cfg
	npm install --silent --no-audit --no-fund --prefix $(VENV)/node azurite@3
	@touch $@

# MXNet needs a NumPy older than ours, so it has an environment of its own.
$(MXNET_VENV)/.ready:
	$(MXNET_BASE_PYTHON) -m venv $(MXNET_VENV)
	$(MXNET_VENV)/bin/python -m pip install --quiet --disable-pip-version-check \
		mxnet==1.9.1 numpy==1.23.5 'scipy<1.12' 'opencv-python-headless<4.11'
	$(MXNET_VENV)/bin/python -c 'import mxnet'
	@touch $@
