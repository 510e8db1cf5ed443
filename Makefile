# Everything is installed into .venv, so these need only Python 3.11+, pip and a C++20 compiler.
PYTHON ?= python3
BIN := .venv/bin
BUILD_OPTIONS ?=
# on, off, or stand-in; see docs/cuda.md
CUDA ?= off
# native leaves out the AVX-512 kernels if this processor cannot run them; on compiles them all the same.
SETS ?= native
KERNEL_TESTS := $(addprefix tests/test_,$(addsuffix .py,ops products convolution pooling normalization losses \
  attention rnn optim random indexing vector_math)) tests/data/test_batches.py
CPP_FILES = $(shell git ls-files '*.h' '*.cpp' '*.cu' '*.cuh')
export PATH := $(abspath $(BIN)):$(PATH)

.PHONY: demo docs test test-page check-sanitizers check-release test-cuda check-nvcc check-gpu build stubs lint format benchmark

demo: build
	$(BIN)/minigrad demo

# The whole suite on the widest instruction set, then the kernels' tests on each narrower one.
test: build .venv/test-installed
	$(BIN)/pytest -q -n auto
	for isa in $$($(BIN)/python -c "from minigrad import _C; print(*_C.supported_cpu_targets()[:-1])"); do \
	  MINIGRAD_ISA=$$isa $(BIN)/pytest -q -n auto $(KERNEL_TESTS) || exit 1; \
	done

# A site that works, and searches, from the disk: build/site/index.html. A broken link fails the build.
docs: build .venv/docs-installed
	$(BIN)/sphinx-build -q --fail-on-warning --conf-dir tools/site --doctree-dir build/doctrees . build/site

test-page: build .venv/test-installed
	$(BIN)/pytest -q -m browser tests/study/test_page.py

check-sanitizers: .venv/build-installed .venv/test-installed
	tools/check_sanitizers.sh $(KERNEL_TESTS) tests/test_random_programs.py tests/test_tape.py tests/test_tensor.py \
	  tests/test_engine_edges.py tests/replaying

check-release: build .venv/test-installed .venv/release-installed
	tools/check_release.sh $(STAGES)

test-cuda: build .venv/test-installed
	$(BIN)/pytest -q -n auto tests/cuda

# The real CUDA build must compile, and must work on the CPU even where there is no driver.
check-nvcc:
	$(MAKE) build CUDA=on
	$(BIN)/python -c "import minigrad as m; assert m.ones(2).sum() == 2; print(m._C.why_no_cuda() or 'found a GPU')"

check-gpu:
	CUDA=$(if $(filter stand-in,$(CUDA)),stand-in,on) tools/check_gpu.sh $(STAGES)

# An editable install: Python edits take effect at once, and this recompiles only the C++ that changed.
build: .venv/build-installed $(if $(filter on,$(CUDA)),.venv/cuda-installed)
	$(BIN)/pip install -q --no-build-isolation -C build-dir=build/editable -C cmake.define.MINIGRAD_CUDA=$(CUDA) \
	  -C cmake.define.MINIGRAD_WIDE_SETS=$(SETS) $(BUILD_OPTIONS) -e .

stubs: build .venv/lint-installed
	$(BIN)/python tools/write_stubs.py

lint: build .venv/lint-installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	@$(BIN)/clang-format --dry-run --Werror $(CPP_FILES)
	$(BIN)/python tools/write_stubs.py --check
	$(BIN)/mypy

format: .venv/lint-installed
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format
	$(BIN)/clang-format -i $(CPP_FILES)

benchmark: build .venv/test-installed
	$(BIN)/python benchmarks/steps.py
	$(BIN)/python benchmarks/run.py
	$(BIN)/python benchmarks/resources.py

$(BIN)/python:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q 'pip>=25.1'

.venv/%-installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q --group $*
	touch $@
