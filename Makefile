# Every target sets up what it needs in .venv. The package is installed in editable mode, so
# importing it rebuilds whatever has changed.

PYTHON ?= python3
VENV ?= .venv
BUILD ?= build/dev
# Options for meson, such as -Dwerror=true. They apply when BUILD is first set up.
MESON_ARGS ?=
# Passed on to pytest and the benchmarks.
ARGS ?=

BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)
C_SOURCES := $(shell find cuda fastlinalg tests -name '*.[ch]' -o -name '*.cpp' -o -name '*.cu*')

.PHONY: demo test test-adaptors test-gpu check-nvcc gpu-wheels bench lint format doc install clean
.PRECIOUS: $(VENV)/.group-%

demo: install $(VENV)/.group-demo
	@"$(BIN)/python" examples/demo.py

test: install $(VENV)/.group-test
	"$(BIN)/pytest" $(ARGS)

# Installs PyTorch and Dask, without which `make test` skips these.
test-adaptors: install $(VENV)/.group-test $(VENV)/.group-adaptors
	FASTLINALG_REQUIRE_ADAPTORS=1 "$(BIN)/pytest" tests/adaptors $(ARGS)

# The GPU tests, on the CPU stand-in. With a GPU and PyCUDA, `make test` runs them on the GPU.
test-gpu: install $(VENV)/.group-gpu
	tests/cuda_on_cpu/run "$(BIN)/pytest" --numprocesses=auto --maxprocesses=8 \
		tests/cuda_on_cpu tests/gpu $(ARGS)

# Compiles every kernel with the real nvcc. Warnings and register spills are errors.
check-nvcc: install $(VENV)/.group-test
	"$(BIN)/pytest" --slow tests/gpu/test_nvcc.py $(ARGS)

# Wheels with which `tests/gpu/report.py run` needs no network, for the same version of PYTHON.
gpu-wheels:
	$(PYTHON) tests/gpu/report.py prepare

bench: install
	@"$(BIN)/python" -m benchmarks $(ARGS)

lint: $(VENV)/.group-build $(VENV)/.group-lint
	"$(BIN)/ruff" check
	"$(BIN)/ruff" format --check
	"$(BIN)/mypy"
	"$(BIN)/cython-lint" fastlinalg
	@"$(BIN)/clang-format" --dry-run --Werror $(C_SOURCES)

format: $(VENV)/.group-lint
	"$(BIN)/ruff" format
	@"$(BIN)/clang-format" -i $(C_SOURCES)

doc: install $(VENV)/.group-doc
	"$(BIN)/sphinx-build" -q -W --keep-going doc build/html

install: $(BUILD)/.installed

clean:
	rm -rf build doc/generated $(VENV)

$(BUILD)/.installed: $(VENV)/.group-build
	@echo "Compiling fastlinalg..."
	"$(BIN)/python" -m pip install -q --no-build-isolation --no-deps --editable . \
		-Cbuild-dir=$(BUILD) $(addprefix -Csetup-args=,$(MESON_ARGS))
	@touch $@

$(VENV)/.group-%: pyproject.toml | $(VENV)/.created
	"$(BIN)/python" -m pip install -q --group $*
	@touch $@

$(VENV)/.created:
	$(PYTHON) -m venv $(VENV)
	"$(BIN)/python" -m pip install -q "pip>=25.1"
	@touch $@
