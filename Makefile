# The interpreter that .python-version names, from the PATH or from pyenv. Without it, the default python3.
PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= $(shell python$(PYTHON_VERSION) -c '' 2>/dev/null && echo python$(PYTHON_VERSION) || echo python3)
# GPU hosts bring their own Python and PyTorch, so 'gpu' and 'papers' use the interpreter at hand.
HOST_PYTHON ?= $(if $(wildcard .venv/ready),.venv/bin/python,python3)
RUN_ON_HOST := PYTHONPATH=src$${PYTHONPATH:+:$$PYTHONPATH} $(HOST_PYTHON)
BIN := .venv/bin
READY := .venv/ready
TORCH := $(shell grep '^torch==' constraints.txt)

.PHONY: demo test lint docs benchmark gpu bundled papers

demo: $(READY)
	$(BIN)/pointfold demo

test: $(READY)
	$(BIN)/pytest

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: $(READY)
	$(BIN)/python docs/generate_api.py

benchmark: $(READY)
	$(BIN)/python -m benchmarks.speed $(DATA)

bundled: $(READY)
	$(BIN)/python -m benchmarks.bundle $(DATA)

gpu:
	$(RUN_ON_HOST) -m benchmarks.gpu $(DATA)

papers:
	$(RUN_ON_HOST) -m benchmarks.papers $(DATA) $(ARGS)

# On Linux, the default PyTorch wheel depends on gigabytes of CUDA libraries. Without a GPU, try the CPU wheel
# from pip's own sources and then from PyTorch's index. If neither has it, the last step installs the default wheel.
$(READY): pyproject.toml constraints.txt .python-version
	$(BIN)/python -c 'import sys; sys.exit("%d.%d" % sys.version_info[:2] != "$(PYTHON_VERSION)")' 2>/dev/null \
		|| $(PYTHON) -m venv --clear .venv
	nvidia-smi >/dev/null 2>&1 \
		|| $(BIN)/python -c 'import torch' 2>/dev/null \
		|| $(BIN)/pip install --quiet --no-deps $(TORCH)+cpu 2>/dev/null \
		|| $(BIN)/pip install --quiet --no-deps --retries 0 --timeout 10 $(TORCH) \
			--index-url https://download.pytorch.org/whl/cpu 2>/dev/null \
		|| echo "PyTorch's CPU wheel is not available: installing the default wheel."
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
