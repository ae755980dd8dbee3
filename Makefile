PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
export PATH := $(abspath $(BIN)):$(PATH)
# Libraries are installed without bytecode, so Python must keep what it compiles.
unexport PYTHONDONTWRITEBYTECODE
OLDEST := $(abspath build/oldest.txt)
CYTHON := $(shell find graphprop -name '*.pyx' -o -name '*.pxd')
BUILD_INPUTS := pyproject.toml setup.py $(CYTHON) $(wildcard graphprop/_core/kernels/*.h)

.PHONY: demo test test-oldest test-install lint docs fuzz promises clean

demo: $(VENV)/.core
	$(BIN)/graphprop demo

# ARGS go to pytest. Idle OpenMP and BLAS threads must not spin on a core that another worker needs.
test: $(VENV)/.extra-test
	OMP_WAIT_POLICY=passive OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses=auto --maxprocesses=4 \
		--dist=loadgroup --no-loadscope-reorder --max-worker-restart=0 $(ARGS)

# Builds and tests with each lower bound in pyproject.toml as a pin.
test-oldest:
	mkdir -p build
	grep -oE '"[A-Za-z][^" ]*>=[0-9.]+"' pyproject.toml | sed -E 's/"|\[.*\]//g; s/>=/==/' >$(OLDEST)
	PIP_CONSTRAINT=$(OLDEST) PIP_BUILD_CONSTRAINT=$(OLDEST) $(MAKE) test VENV=.venv-oldest

# ROUTES picks some of: wheel sdist git.
test-install:
	PYTHON=$(PYTHON) .ci/test-install $(or $(ROUTES),wheel sdist git)

lint: $(VENV)/.extra-test $(VENV)/.extra-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/cython-lint $(CYTHON) examples/*/*.pyx
	$(BIN)/lint-imports --no-logo
	$(BIN)/mypy

docs: $(VENV)/.extra-docs
	$(BIN)/sphinx-build -W --keep-going docs build/docs

# Builds a second core with AddressSanitizer (GCC, Linux), and fuzzes the readers on it.
# hnswlib frees its results with the wrong delete, hence alloc_dealloc_mismatch=0.
fuzz: $(VENV)/.extra-test
	mkdir -p build/asan && cp -r graphprop build/asan/
	CFLAGS=-fsanitize=address $(BIN)/python setup.py build_ext --build-lib build/asan --build-temp build/asan/objects --force
	cd build/asan && LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so)" \
		ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:alloc_dealloc_mismatch=0 PYTHONMALLOC=malloc GRAPHPROP_FUZZ_CASES=$(or $(CASES),1000) \
		$(abspath $(BIN))/python -m pytest --capture=sys ../../tests/test_fuzz.py

# Checks the manual's promises on random cases, and prints the rates of those that rest on a sample.
promises: $(VENV)/.extra-test
	OMP_WAIT_POLICY=passive OPENBLAS_NUM_THREADS=1 GRAPHPROP_PROMISE_CASES=$(or $(CASES),10000) \
		$(BIN)/pytest --capture=no tests/test_promises.py

include asv_benchmarks/bench.mk

clean:
	rm -rf $(VENV) .venv-* build dist *.egg-info graphprop/_core/*.so graphprop/_core/*/*.so

$(VENV)/.core: $(BUILD_INPUTS)
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

# Installs an extra's libraries without compiling the core again.
$(VENV)/.extra-%: $(VENV)/.core
	$(BIN)/python -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['optional-dependencies']['$*'], sep='\n')" >$@.txt
	$(BIN)/pip install --quiet --no-compile --requirement $@.txt
	touch $@
