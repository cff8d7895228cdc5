# Every target sets up what it needs in .venv. The package is installed in editable mode, so
# importing it rebuilds whatever has changed.

PYTHON ?= python3
VENV ?= .venv
BUILD ?= build/dev
# Options for meson, such as -Dwerror=true. They apply when BUILD is first set up.
MESON_ARGS ?=
# Passed on to the target's program: pytest, the benchmarks, Sphinx or rattler-build.
ARGS ?=

BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)
C_SOURCES := $(shell find benchmarks cuda fastlinalg tests -name '*.[ch]' -o -name '*.cpp' -o -name '*.cu*')
# The configurations of tests/matrix: those with a build of their own, and those that use BUILD.
OWN_BUILD := sanitizers clang plain oldest newest free-threaded avx512 aarch64
THIS_BUILD := threads nehalem haswell

.PHONY: demo test test-adaptors test-gpu check-nvcc gpu-wheels bench report lint format doc
.PHONY: check-c dist test-dist conda install clean $(addprefix test-,$(OWN_BUILD) $(THIS_BUILD))
.PRECIOUS: $(VENV)/.group-%

demo: install $(VENV)/.group-demo
	@"$(BIN)/python" examples/demo.py

test: install $(VENV)/.group-test
	"$(BIN)/pytest" $(ARGS)

$(addprefix test-,$(OWN_BUILD)): test-%: $(VENV)/.group-build
	tests/matrix $* $(ARGS)

$(addprefix test-,$(THIS_BUILD)): test-%: install $(VENV)/.group-test
	tests/matrix $* $(ARGS)

# Checks, with GCC, that the C uses nothing that MSVC lacks.
check-c: install $(VENV)/.group-test
	"$(BIN)/pytest" --slow tests/test_c_dialect.py $(ARGS)

# Installs PyTorch, Dask and the libraries of tables and units, without which `make test` skips these.
test-adaptors: install $(addprefix $(VENV)/.group-,test demo adaptors containers)
	FASTLINALG_REQUIRE_ADAPTORS=1 "$(BIN)/pytest" tests/adaptors tests/packages $(ARGS)

# The GPU tests, on the CPU stand-in. With a GPU and PyCUDA, `make test` runs them on the GPU.
test-gpu: install $(VENV)/.group-test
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

# Measures the manual's performance page.
report: install $(VENV)/.group-peers
	@"$(BIN)/python" -m benchmarks.report $(ARGS)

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
	"$(BIN)/sphinx-build" -q -W -d build/doctrees $(ARGS) doc build/html
	"$(BIN)/sphinx-build" -q -W -d build/doctrees $(ARGS) -b doctest doc build/doctest

# The sdist of the last commit and, built from it, a manylinux wheel.
dist: $(VENV)/.group-dist
	rm -rf dist build/dist
	"$(BIN)/python" -m build -q --outdir build/dist -Csetup-args=-Dopenmp=enabled
	"$(BIN)/auditwheel" repair --wheel-dir dist build/dist/*.whl
	mv build/dist/*.tar.gz dist

test-dist: dist
	tests/packages/try_wheel $(ARGS)

# Builds and tests the conda package. This needs rattler-build.
conda:
	rattler-build build --recipe conda --channel conda-forge --output-dir build/conda $(ARGS)

install: $(BUILD)/.installed

clean:
	rm -rf build dist doc/generated doc/gallery $(VENV)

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
