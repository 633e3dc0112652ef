PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: install demo test test-hub lint

install: $(VENV)/.installed

$(VENV)/.installed: setup.py constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/pcann train --data=digits --method=baseline --epochs=6
	$(BIN)/pcann train --data=digits --method=pcann --epochs=6

test: install
	$(BIN)/python -m pytest --numprocesses=2 --dist=loadfile

# keras-hub needs an older Keras, so it gets an environment of its own. This downloads ResNet-18.
test-hub:
	$(PYTHON) -m venv $(VENV)-hub
	grep -v '^keras==' constraints.txt > $(VENV)-hub/constraints.txt
	$(VENV)-hub/bin/python -m pip install --quiet --no-compile \
		--constraint $(VENV)-hub/constraints.txt --editable '.[hub]' hypothesis pytest
	$(VENV)-hub/bin/python -c 'import keras_hub' 2> /dev/null
	$(VENV)-hub/bin/python -m pytest tests/pretrained/test_hub.py

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
