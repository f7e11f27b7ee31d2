# Keras needs h5py, which has no build for Python 3.15 yet.
PYTHON ?= $(firstword $(shell command -v python$$(cat .python-version)) python3)
BIN := .venv/bin
FLOORS ?= build/floors
OLDEST_PYTHON ?= 3.12
INSTALL = $(BIN)/uv pip install --quiet --python .venv --compile-bytecode \
	--constraints constraints.txt --editable

.PHONY: bench demo floors gpu test

demo: .venv/demo-installed
	$(BIN)/penex compare
	$(BIN)/python examples/wrong_labels_example.py

test: .venv/test-installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports
	$(BIN)/mypy --num-workers 2
	OMP_NUM_THREADS=1 $(BIN)/pytest --quiet --numprocesses 2 --dist loadfile

bench: .venv/test-installed
	$(BIN)/python benchmarks/speed
	$(BIN)/python benchmarks/tables

gpu: .venv/test-installed
	@$(BIN)/python -c "import sys, torch; torch.cuda.is_available() or sys.exit( \
		f'make gpu needs a CUDA GPU, and torch {torch.__version__} sees none. '\
		'Without one, make test runs the kernels in an interpreter.')"
	$(BIN)/pytest --quiet tests/loss -k cuda
	$(BIN)/python benchmarks/speed/gpu.py --out benchmarks/results/gpu.jsonl

# The oldest versions that pyproject.toml allows, in one environment for each group of extras.
floors: floors-base floors-cli floors-hf

floors-base: EXTRAS = jax keras
floors-base: TOOLS = optax scikit-learn setuptools
floors-base: TESTS = tests/loss tests/test_baselines.py tests/test_jax.py tests/test_keras.py \
	tests/test_metrics.py tests/test_running.py -k "not triton and not gpu"
floors-cli: EXTRAS = cli cluster sklearn
floors-cli: TOOLS = openpyxl psutil
floors-cli: TESTS = tests/cli tests/data tests/reproduction tests/training tests/test_formats.py \
	tests/test_sklearn.py -k "not frozen and not fine-tuned and not fine_tuned and not newer_kinds"
floors-hf: EXTRAS = hf
floors-hf: TOOLS = peft
# At these versions Transformers lacks activation_checkpointing and does not compile, and FSDP2 fails
# on a CPU.
floors-hf: TESTS = tests/hf --ignore tests/hf/test_sft.py --ignore tests/hf/test_processes.py \
	-k "not checkpointing and not compiled"

floors-%: .venv/test-installed
	$(BIN)/uv venv --quiet --clear --python $(OLDEST_PYTHON) $(FLOORS)/$*
	$(BIN)/uv pip install --quiet --python $(FLOORS)/$* --resolution lowest-direct \
		--requirements pyproject.toml $(addprefix --extra ,$(EXTRAS))
	$(BIN)/uv pip freeze --quiet --python $(FLOORS)/$* > $(FLOORS)/$*.txt
	$(BIN)/uv pip install --quiet --python $(FLOORS)/$* --constraints $(FLOORS)/$*.txt \
		--editable . hypothesis pytest $(TOOLS)
	OMP_NUM_THREADS=1 $(FLOORS)/$*/bin/pytest --quiet -W ignore $(TESTS)

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv

.venv/demo-installed: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) ".[cli]"
	touch $@

.venv/test-installed: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) ".[cli,sklearn,hf,jax,keras,cluster,dev]"
	touch $@
