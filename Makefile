PYTHON ?= python3
VENV ?= .venv
DIST ?= dist
TESTS ?= quick
BIN := $(VENV)/bin
CORE := $(shell find src/cpp -type f) CMakeLists.txt pyproject.toml
CPP := $(shell find src/cpp tests/cpp bench/native -name '*.[ch]pp' -o -name '*.c')
export ORT_DISABLE_TELEMETRY := 1

.PHONY: demo test lint format docs pictures bench wheel

demo: $(VENV)/installed
	$(BIN)/ortbench run example:cnn

# TESTS=all adds the slow ones, as CI does.
test: $(VENV)/installed $(VENV)/extra-test
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(if $(filter all,$(TESTS)),,-m 'not slow') $(PYTEST_FLAGS)

# The wheel is built from the sdist, which shows that the sdist is whole.
wheel: $(VENV)/wheel-tools
	rm -rf $(VENV)/unrepaired
	$(BIN)/python -m build --outdir $(VENV)/unrepaired
	PATH="$(abspath $(BIN)):$$PATH" auditwheel repair --wheel-dir $(DIST) $(VENV)/unrepaired/*.whl
	cp $(VENV)/unrepaired/*.tar.gz $(DIST)

lint: $(VENV)/installed $(VENV)/extra-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/clang-format --dry-run --Werror $(CPP)
	find src/cpp -name '*.cpp' ! -name windows.cpp | xargs -P 2 -I FILE \
	  $(BIN)/clang-tidy --quiet FILE -- -std=c++17 -Isrc/cpp \
	  -isystem "$$($(BIN)/python -c 'import nanobind; print(nanobind.include_dir())')" \
	  -isystem "$$($(BIN)/python -c 'import sysconfig; print(sysconfig.get_path("include"))')"

format: $(VENV)/extra-lint
	$(BIN)/ruff format .
	$(BIN)/clang-format -i $(CPP)

docs: $(VENV)/installed
	$(BIN)/python docs/update_options.py
	$(BIN)/python docs/update_keywords.py
	$(BIN)/python docs/update_warnings.py

pictures: $(VENV)/installed $(VENV)/extra-test
	$(BIN)/python docs/make_pictures.py
	$(BIN)/python docs/update_outputs.py

# Then run any script in bench/ with $(BIN)/python.
bench: $(VENV)/installed $(VENV)/extra-bench

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: $(CORE) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/wheel-tools: | $(BIN)/python
	$(BIN)/python -m pip install --quiet auditwheel build patchelf
	touch $@

$(VENV)/extra-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@
