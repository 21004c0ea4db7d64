# Each target sets up .venv first. With PYTHON=path it uses that environment and installs nothing.

ifeq ($(origin PYTHON),command line)
ENVIRONMENT :=
else
PYTHON := .venv/bin/python
EXTRAS := examples,test,lint$(shell nvidia-smi -L 2>/dev/null | grep -q '^GPU' && echo ,cu13)
ENVIRONMENT := .venv/installed-$(EXTRAS)
endif

SUITE ?= numpy
CXX_SOURCES := $(wildcard kernels/*.cuh tests/simulator/*.cuh tests/simulator/*.h tests/simulator/*.cpp)
RUN := PYTHONPATH="$(CURDIR)$${PYTHONPATH:+:$$PYTHONPATH}" "$(PYTHON)"
TOOL = $(RUN) -c 'import sys, $(1) as tool; sys.exit(tool.$(2)())'

.PHONY: demo test lint benchmark

demo: $(ENVIRONMENT)
	$(RUN) docs/examples/quantize.py $(if $(IMAGE),"$(IMAGE)")

test: $(ENVIRONMENT)
	$(RUN) -m pytest -n auto --dist worksteal $(ARGS)

lint: $(ENVIRONMENT)
	$(RUN) -m ruff check .
	$(RUN) -m ruff format --check .
	$(RUN) -m mypy
	$(call TOOL,importlinter.cli,lint_imports_command)
	$(call TOOL,clang_format,clang_format) --dry-run --Werror $(CXX_SOURCES)

benchmark: $(ENVIRONMENT)
	$(RUN) -m benchmarks $(SUITE)

.venv/installed-%: pyproject.toml
	python3 -m venv .venv
	$(PYTHON) -m pip install --quiet --editable ".[$*]"
	touch $@
