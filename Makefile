PYTHON ?= python3
# A requirement to install first, for a particular build of torch.
TORCH ?= torch

.PHONY: demo test test-official lint

demo: .venv/ready
	.venv/bin/scorefleet score examples/baseline.jsonl examples/tuned.jsonl -r examples/references.jsonl \
		-m bleu -m rouge -m bertscore:model=distilroberta-base

test: .venv/ready
	.venv/bin/pytest

test-official: .venv-official/ready
	.venv-official/bin/pytest -m official

lint: .venv/ready
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy

.venv/ready: EXTRAS = test,lint
.venv-official/ready: EXTRAS = test,official
%/ready: pyproject.toml
	$(PYTHON) -m venv $*
	$*/bin/python -m pip install --quiet --upgrade pip
	$*/bin/python -m pip install --quiet '$(TORCH)'
	$*/bin/python -m pip install --quiet --editable '.[$(EXTRAS)]'
	touch $@
