# Each target sets up what it needs in .venv.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
GPU_HOST_PYTHON ?= python3.12
GPU_HOST_VENV := build/gpu-host

.PHONY: demo test test-quick test-gpu-host lint docs bench calibration gpu-checks

demo: $(VENV)/.base
	$(BIN)/python examples/demo.py

test: $(VENV)/.dev
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4

# The oracles, the accuracy contract and the main models, without compiling any kernel.
test-quick: $(VENV)/.dev
	FASTPCA_TEST_DATA= $(BIN)/python -m pytest -q -n auto --maxprocesses 4 \
		-k "not numba and not cupy and (auto or not test_contract)" \
		fastpca tests/oracles tests/solvers/test_contract.py tests/io/test_model_file.py \
		tests/models/test_pca.py tests/models/test_eof.py

# The GPU tests on the stand-in, with the Python and the packages of a GPU host.
test-gpu-host: $(GPU_HOST_VENV)/.installed
	PYTHON=$(GPU_HOST_VENV)/bin/python ci/gpu-tests

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.docs
	$(BIN)/sphinx-build --quiet --fail-on-warning docs build/manual

# Adds CuPy and NVRTC (300 MB, Linux), so that `make test` also checks the GPU code against them.
gpu-checks: $(VENV)/.cuda-checks

# K selects cases, as in `make bench K=sparse`. Peers get the best BLAS kernels for the processor.
bench: $(VENV)/.bench
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m pytest benchmarks -q -k "$(K)"

# K selects studies, as in `make calibration K=bootstrap`.
calibration: $(VENV)/.dev
	$(BIN)/python -m calibration --study "$(K)"

$(VENV)/.base: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.dev $(VENV)/.docs $(VENV)/.bench $(VENV)/.cuda-checks: $(VENV)/.%: $(VENV)/.base
	$(BIN)/python -m pip install --quiet --editable ".[dask]" --group $*
	touch $@

$(GPU_HOST_VENV)/.installed: ci/gpu-requirements.txt
	$(GPU_HOST_PYTHON) -m venv --clear $(GPU_HOST_VENV)
	$(GPU_HOST_VENV)/bin/python -m pip install --quiet --requirement $<
	touch $@
