# Each target sets up .venv first. With PYTHON=path it uses that environment and installs nothing.

ifeq ($(origin PYTHON),command line)
ENVIRONMENT :=
else
PYTHON := .venv/bin/python
GPU_EXTRA := $(shell nvidia-smi 2>/dev/null | sed -n 's/.*CUDA Version: 12.*/,nccl-cu12/p; s/.*CUDA.* Version.*/,nccl-cu13/p' | head -1)
EXTRAS := examples,test,docs,lint$(GPU_EXTRA)
ENVIRONMENT := .venv/installed-$(EXTRAS)
endif

SUITE ?= numpy
CXX_SOURCES := $(wildcard kernels/*/*.cuh tests/simulator/*.cuh tests/simulator/*.h tests/simulator/*.cpp)
RUN := PYTHONPATH="$(CURDIR)$${PYTHONPATH:+:$$PYTHONPATH}" "$(PYTHON)"
# Every core has a worker, so a pool of BLAS threads in each would make a large machine crawl.
# The tests start many processes, which without bytecode would each compile the package.
RUN_WORKERS := OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= $(RUN)
TOOL = $(RUN) -c 'import sys, $(1) as tool; sys.exit(tool.$(2)())'

# The standard's own tests, at a commit that covers its revision 2025.12.
STANDARD := .array_api_tests_cache
STANDARD_COMMIT := 55fcc60179efa2680ddd6cd926ddf17b83530e2b
OLDEST := tests/base tests/core tests/interop/test_dlpack.py tests/numpy/products tests/released
OLDEST += tests/backends/test_every_card.py tests/cuda/test_toolkits.py
OLDEST += --ignore tests/core/test_types.py # which needs mypy
CARD_SLICE := tests/backends tests/fusion tests/nn tests/numpy tests/test_programs.py
DEVICE ?= cuda:0
EXAMPLES ?= 20
WORKERS ?= auto

.PHONY: compile demo docs test test-all test-cards test-installs test-oldest conformance ecosystem lint benchmark

# After an edit to the hot path, the package runs uncompiled until this is made again.
compile: $(ENVIRONMENT)
	$(RUN) tools/compile.py

demo: $(ENVIRONMENT)
	$(RUN) docs/examples/quantize.py $(if $(IMAGE),"$(IMAGE)")

# The manual as a site, in build/site. A broken link is an error.
docs: $(ENVIRONMENT)
	$(RUN) -m sphinx --quiet --fail-on-warning --fresh-env docs build/site

test: $(ENVIRONMENT)
	$(RUN_WORKERS) -m pytest -n auto --dist worksteal -m "not exhaustive" $(ARGS)

test-all: $(ENVIRONMENT)
	$(RUN_WORKERS) -m pytest -n auto --dist worksteal $(ARGS)

# A slice of the suite with kernels chosen as for other cards, in the simulator or on a newer GPU.
test-cards: $(ENVIRONMENT)
	for card in T4 RTX4090; do \
		TEST_CARD=$$card $(RUN_WORKERS) -m pytest -n auto --dist worksteal \
			-m "not exhaustive" -k "not cpu" $(CARD_SLICE) $(ARGS) || exit; \
	done

# Builds the packages and installs them in new environments, which needs the network.
test-installs: $(ENVIRONMENT)
	$(RUN) -m pytest tests/installs $(ARGS)

# A slice of the suite, on the lowest version of each dependency that pyproject.toml allows.
# That means CUDA 12's bindings and NVRTC.
test-oldest: .venv/oldest/installed
	PYTHONPATH="$(CURDIR)" OMP_NUM_THREADS=1 .venv/oldest/bin/python -m pytest -n auto $(OLDEST) $(ARGS)

conformance: $(ENVIRONMENT) | $(STANDARD)
	PYTHONPATH="$(CURDIR)/$(STANDARD)$${PYTHONPATH:+:$$PYTHONPATH}"; \
	NDARRAY_DEVICE=$(DEVICE) NDARRAY_HOST_FALLBACK=raise \
	ARRAY_API_TESTS_MODULE=ndarray ARRAY_API_TESTS_VERSION=2025.12 \
	$(RUN_WORKERS) -m pytest $(STANDARD)/array_api_tests -n auto --dist worksteal \
		--max-examples=$(EXAMPLES) --disable-deadline --derandomize \
		-p tests.expected_failures $(ARGS)

# SciPy's and scikit-learn's own array API tests, which reach ndarray.scipy's ndimage and signal.
# MODULES="scipy.fft sklearn.svm" takes only those.
ecosystem: $(ENVIRONMENT)
	NDARRAY_DEVICE=$(DEVICE) \
	$(RUN_WORKERS) -m tests.suites $(MODULES) -n $(WORKERS) --dist worksteal $(ARGS)

lint: $(ENVIRONMENT)
	$(RUN) -m ruff check .
	$(RUN) -m ruff format --check .
	$(RUN) -m mypy
	$(call TOOL,importlinter.cli,lint_imports_command)
	$(call TOOL,clang_format,clang_format) --dry-run --Werror $(CXX_SOURCES)

benchmark: compile
	$(RUN) -m benchmarks $(SUITE)

.venv/installed-%: pyproject.toml
	python3 -m venv .venv
	$(PYTHON) -m pip install --quiet --editable ".[$*]"
	touch $@

.venv/oldest/installed: pyproject.toml
	python3 -m venv $(@D)
	sed -n '/^dependencies/,/^]/s/^ *"\([^>]*\)>=\([0-9.]*\).*/\1==\2/p' $< > $(@D)/lowest.txt
	grep -o 'nvidia-cuda-nvrtc-cu12>=[0-9.]*' $< | tr '>' = >> $(@D)/lowest.txt
	$(@D)/bin/python -m pip install --quiet -r $(@D)/lowest.txt pytest-xdist safetensors scipy
	touch $@

$(STANDARD):
	rm -rf $@.part
	git clone --quiet https://github.com/data-apis/array-api-tests $@.part
	git -C $@.part checkout --quiet $(STANDARD_COMMIT)
	git -C $@.part submodule update --quiet --init
	mv $@.part $@
