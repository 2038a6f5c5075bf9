PYTHON ?= python3
# The release of torch that the tests have been run on. The package itself takes 2.6 or later.
TORCH ?= torch==2.13.0

.PHONY: demo test test-official lint benchmark torch-requirement

demo: .venv/ready
	.venv/bin/scorefleet score examples/baseline.jsonl examples/tuned.jsonl -r examples/references.jsonl \
		-m bleu -m rouge -m bertscore:model=distilroberta-base

test: .venv/ready
	.venv/bin/pytest

test-official: .venv-official/ready
	.venv-official/bin/pytest -m official
	.venv-official/bin/pytest tests/test_lexical_parity.py tests/test_inputs*.py tests/test_run_format.py

lint: .venv/ready
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy

benchmark: .venv-official/ready
	.venv-official/bin/python -m pip install --quiet --editable '.[official,peers]'
	.venv-official/bin/python -m benchmarks $(ARGS)

torch-requirement:
	@echo '$(TORCH)'

.venv/ready: EXTRAS = test,lint
.venv-official/ready: EXTRAS = official,parity
%/ready: pyproject.toml
	$(PYTHON) -m venv $*
	$*/bin/python -m pip install --quiet --upgrade pip
	$*/bin/python -m pip install --quiet '$(TORCH)'
	$*/bin/python -m pip install --quiet --editable '.[$(EXTRAS)]'
	touch $@
