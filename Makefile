# `make lab` and `make test` need Python 3.11 or later, make and a C compiler. They install the rest into .venv.

PYTHON ?= python3
BIN = $(CURDIR)/.venv/bin
JOBS := $(shell getconf _NPROCESSORS_ONLN)
C_FILES = $(shell find kernels benchmarks tests/cuda -name '*.[ch]' -o -name '*.cu' -o -name '*.cuh' -o -name '*.cpp')
export PATH := $(BIN):$(PATH)

lab: .venv/has-lab kernels
	"$(BIN)/jupyter" lab notebooks/quickstart.ipynb $(LAB_FLAGS)

test: .venv/has-test kernels
	"$(BIN)/pytest" tests notebooks --nbval --nbval-sanitize-with notebooks/nbval.cfg $(PYTEST_FLAGS)

lint: .venv/has-dev kernels
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"
	"$(BIN)/clang-format" --dry-run --Werror $(C_FILES)

format: .venv/has-dev
	"$(BIN)/ruff" check --select I --fix .
	"$(BIN)/ruff" format .
	"$(BIN)/clang-format" -i $(C_FILES)

benchmark: .venv/has-benchmark kernels
	"$(BIN)/python" benchmarks/race.py $(RACE_FLAGS)

# With PyTorch's CUDA build, which is what pip gives on Linux.
gpu: .venv/has-test .venv/has-cuda kernels
	"$(BIN)/python" -c 'import inbook; print(inbook.cuda.get_device_name())'
	"$(BIN)/pytest" tests/cuda $(PYTEST_FLAGS)
	"$(BIN)/python" benchmarks/bandwidth.py
	"$(BIN)/python" benchmarks/race.py --device cuda --runners inbook,inbook-compiled,torch,torch-compiled $(RACE_FLAGS)

# On Linux, auditwheel checks what the libraries link against, and gives the wheel its manylinux tag.
wheel: .venv/has-dev
	rm -rf dist
	"$(BIN)/python" -m build
ifeq ($(shell uname),Linux)
	"$(BIN)/auditwheel" repair --wheel-dir dist dist/*-linux_*.whl
	rm dist/*-linux_*.whl
endif

kernels:
	$(MAKE) -C kernels -j$(JOBS)

.venv/bin/python:
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "inbook needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/has-%: pyproject.toml | .venv/bin/python
	"$(BIN)/pip" install --editable '.[$*]'
	touch $@

.PHONY: lab test lint format benchmark gpu wheel kernels
