PYTHON ?= python$(file < .python-version)
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/python -m pytest --numprocesses=2 --dist=worksteal

.PHONY: install install-extras demo test test-slow test-extras lint

install: $(VENV)/.installed

$(VENV)/.installed: setup.py constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/pcann train --data=digits --method=baseline --epochs=6
	$(BIN)/pcann train --data=digits --method=pcann --epochs=6
	$(BIN)/pcann evaluate --model=saved_models/digits-baseline,saved_models/digits-pcann \
		--samples=100 --draws=3

test: install
	$(PYTEST) -m 'not slow'

test-slow: install
	$(PYTEST) -m slow

# Two extras need an older Keras. Their environment has the oldest versions that setup.py allows.
install-extras: $(VENV)-extras/.installed

$(VENV)-extras/.installed: setup.py constraints.txt
	$(PYTHON) -m venv $(VENV)-extras
	grep -vE '^(keras|tensorflow)==' constraints.txt > $(VENV)-extras/constraints.txt
	sed -nE 's/^ *"(keras|tensorflow)>=(.*)",/\1==\2/p' setup.py >> $(VENV)-extras/constraints.txt
	$(VENV)-extras/bin/python -m pip install --quiet --no-compile \
		--constraint $(VENV)-extras/constraints.txt '.[cv,hub,tfds]' hypothesis pytest
	touch $@

# This installs a new wheel, and downloads ResNet-18.
test-extras: install-extras
	rm -rf build
	$(VENV)-extras/bin/python -m pip install --quiet --no-deps --force-reinstall .
	$(VENV)-extras/bin/python -c 'import keras_cv, keras_hub, tensorflow_datasets' 2> /dev/null
	$(VENV)-extras/bin/python -m pytest tests/extras

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
