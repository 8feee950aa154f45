PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin
BUNDLE ?= out

# Matplotlib ships this portrait of Grace Hopper in naval uniform.
SAMPLE = $(shell $(BIN)/python -c "from matplotlib import cbook; print(cbook.get_sample_data('grace_hopper.jpg', False))")
IMG ?= $(SAMPLE)
DO ?= uniform=1

.PHONY: demo test lint

demo: $(VENV)/installed
	$(BIN)/ncg train --bundle "$(BUNDLE)"
	$(BIN)/ncg predict "$(IMG)" --bundle "$(BUNDLE)"
	$(BIN)/ncg predict "$(IMG)" --bundle "$(BUNDLE)" --do "$(DO)"

test: $(VENV)/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --no-compile --editable ".[train,dev]"
	touch $@
