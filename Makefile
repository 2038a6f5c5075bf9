PYTHON ?= python3
# The release of torch that the tests have been run on. The package itself takes 2.6 or later.
TORCH ?= torch==2.13.0
OLDEST_RAY = ray==2.52.0

COMMA = ,
IN_PARALLEL = --numprocesses 2 --dist loadfile
OFFICIAL = .venv-official/ready .venv-ratescore/ready .venv-radeval/ready
WITH_PACKAGES = SCOREFLEET_RATESCORE_PYTHON=$(CURDIR)/.venv-ratescore/bin/python \
	SCOREFLEET_RADEVAL_PYTHON=$(CURDIR)/.venv-radeval/bin/python

.PHONY: demo test test-hosts test-oldest-ray test-official lint benchmark gpu-check torch-requirement

demo: .venv/ready
	.venv/bin/scorefleet score examples/baseline.jsonl examples/tuned.jsonl -r examples/references.jsonl \
		-m bleu -m rouge -m bertscore:model=distilroberta-base

test: .venv/ready
	.venv/bin/pytest $(IN_PARALLEL) -m 'not hosts'

# These need root, for the hosts' namespaces.
test-hosts: .venv/ready
	.venv/bin/pytest -m hosts

test-oldest-ray: .venv/oldest-ray/ready
	PYTHONPATH=$(CURDIR)/.venv/oldest-ray .venv/bin/pytest tests/test_cluster.py tests/test_embedded_ray.py \
		tests/test_hosts.py::test_a_run_ends_while_a_link_is_cut

test-official: $(OFFICIAL)
	.venv-official/bin/pytest $(IN_PARALLEL) -m official
	.venv-official/bin/pytest $(IN_PARALLEL) tests/test_lexical_parity.py tests/test_inputs*.py tests/test_run_format.py
	$(WITH_PACKAGES) .venv/bin/pytest $(IN_PARALLEL) tests/test_ratescore.py tests/test_classifiers.py tests/test_sentences.py

lint: .venv/ready
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy

benchmark: .venv-radeval/peers
	$(WITH_PACKAGES) .venv-official/bin/python -m benchmarks $(ARGS)

gpu-check: .venv-radeval/peers
	$(WITH_PACKAGES) .venv-official/bin/python -m benchmarks.gpu_check $(ARGS)

# What the benchmarks need beyond the tests. medspacy and PyRuSH ask for a spaCy that needs NumPy 1, and run on a later
# one. RadEval's CheXbert calls a private function of scikit-learn that 1.9 changed.
.venv-radeval/peers: $(OFFICIAL)
	.venv-official/bin/python -m pip install --quiet --editable '.[official,peers]'
	.venv-radeval/bin/python -m pip install --quiet --no-compile appdirs dotmap h5py jsonpickle 'scikit-learn<1.9' \
		'spacy>=3.8' medspacy_quickumls==3.2 pysbd loguru pyfastner quicksectx
	.venv-radeval/bin/python -m pip install --quiet --no-compile --no-deps medspacy==1.3.1 PyRuSH==1.0.13
	touch $@

torch-requirement:
	@echo '$(TORCH)'

# The arguments are a folder and the project's extras.
define install
	$(PYTHON) -m venv $1
	$1/bin/python -m pip install --quiet --upgrade pip
	$1/bin/python -m pip install --quiet '$(TORCH)'
	$1/bin/python -m pip install --quiet --editable '.[$2]'
endef

# An environment that also sees the packages of another, so that torch is not installed again.
define layer
	$(PYTHON) -m venv --without-pip $1
	$2/bin/python -c 'import site; print(site.getsitepackages()[0])' > "$$(echo $1/lib/python3*/site-packages)/shared.pth"
endef

.venv/ready: pyproject.toml
	$(call install,.venv,test$(COMMA)lint)
	touch $@

.venv/oldest-ray/ready: .venv/ready
	.venv/bin/python -m pip install --quiet --no-compile --no-deps --upgrade --target $(@D) '$(OLDEST_RAY)'
	touch $@

# The judges' packages pin versions of Python and torch that they do not need.
.venv-official/ready: pyproject.toml
	$(call install,.venv-official,official$(COMMA)parity$(COMMA)official-judges)
	.venv-official/bin/python -m pip install --quiet --no-deps --ignore-requires-python green-score==0.0.12 crimson-score==0.2.2
	touch $@

.venv-ratescore/ready: .venv-official/ready
	$(call layer,.venv-ratescore,.venv-official)
	.venv-ratescore/bin/python -m pip install --quiet --no-compile RaTEScore==0.6.0 medspacy==1.3.1 PyRuSH==1.0.13 'numpy<2'
	touch $@

.venv-radeval/ready: .venv/ready
	$(call layer,.venv-radeval,.venv)
	.venv-radeval/bin/python -m pip install --quiet --no-compile --no-deps radeval==2.2.1
	.venv-radeval/bin/python -m pip install --quiet --no-compile scikit-learn
	touch $@
