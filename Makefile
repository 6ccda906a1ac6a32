# Every target sets up what it needs, in a virtual environment.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
TREE := $(shell mktemp -u)

.PHONY: test lint

lint:
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
