PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: install demo test lint wheel-check lock

install: $(INSTALLED)

$(INSTALLED): requirements.lock pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --quiet --python .venv --requirement requirements.lock
	$(BIN)/uv pip install --quiet --python .venv --no-deps --editable .
	touch $@

demo: $(INSTALLED)
	$(BIN)/dldp demo --workdir=runs/demo

test: $(INSTALLED)
	$(BIN)/pytest --numprocesses=2 --dist=loadfile

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

wheel-check: $(INSTALLED)
	bash .ci/check_wheel

lock:
	$(BIN)/uv pip compile pyproject.toml --extra=serve --extra=bulk --extra=onnx --extra=dev --universal --python-version=3.11 \
		--no-header --no-annotate --quiet --output-file=requirements.lock
	{ echo "# Search, index, people and serve, without TensorFlow: pip install --no-deps --no-compile -r requirements-search.txt"; \
		$(BIN)/uv pip compile --group=search --constraint=requirements.lock --universal --python-version=3.11 \
		--no-header --no-annotate; echo .; } > requirements-search.txt 2>/dev/null
