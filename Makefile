PYTHON ?= python3
BIN := .venv/bin
INSTALL = $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: bench demo gpu test

demo: .venv/demo-installed
	$(BIN)/penex compare

test: .venv/test-installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports
	$(BIN)/mypy
	OMP_NUM_THREADS=1 $(BIN)/pytest --quiet --numprocesses 2 --dist loadfile

bench: .venv/test-installed
	$(BIN)/python benchmarks/speed
	$(BIN)/python benchmarks/tables.py

gpu: .venv/test-installed
	@$(BIN)/python -c "import sys, torch; torch.cuda.is_available() or sys.exit( \
		f'make gpu needs a CUDA GPU, and torch {torch.__version__} sees none. '\
		'Without one, make test runs the kernels in an interpreter.')"
	$(BIN)/pytest --quiet tests/loss -k cuda
	$(BIN)/python benchmarks/speed/gpu.py --out benchmarks/results/gpu.jsonl

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/demo-installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[cli]"
	touch $@

.venv/test-installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[cli,sklearn,hf,jax,keras,cluster,dev]"
	touch $@
