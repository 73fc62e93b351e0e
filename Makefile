# Every target sets up .venv first, if it needs to.
PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
STUBS := .venv/stubs/numpy
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: book test lint lab run handout notebooks baselines bench reproduce wheel-check setup

book: $(READY)  ## execute the notebooks and render the book into _build/html
	$(BIN)/python -m scripts.build_book

test: $(READY)  ## pytest, nbval, and the figure and browser tests
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile

lint: $(READY) $(STUBS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

notebooks: $(READY)  ## rewrite the committed outputs; ONLY="04 05" picks chapters
	$(BIN)/python -m scripts.execute_notebooks $(ONLY)

lab: $(READY)  ## open the chapters in JupyterLab, for this machine only
	$(BIN)/jupyter lab --ip=127.0.0.1 --KernelManager.transport_encryption=auto \
		--LabApp.default_url=/lab/tree/notebooks $(LAB)

run: $(READY)  ## run one chapter with other parameters: ONLY=04 SET="steps=1500 seed=1"
	$(BIN)/python -m scripts.execute_notebooks $(ONLY) --set $(SET)

handout: $(READY)  ## write chapters without their solutions into _build/handouts; ONLY=04 picks one
	$(BIN)/python -m scripts.handout $(ONLY)

baselines: $(READY)  ## accept the figures as they are now
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest notebooks --update-baselines \
		-n auto --maxprocesses 4 --dist loadfile

bench: $(READY)  ## measure speed into flexibit/shipped/benchmarks; ONLY=training picks one
	OMP_NUM_THREADS=1 $(BIN)/python -m benchmarks $(ONLY)

reproduce: $(READY)  ## retrain the shipped weights and results; ONLY=sweep-500 picks stages
	$(BIN)/flexibit reproduce $(ONLY) --out flexibit/shipped --runs .runs \
		$(if $(SEEDS),--seeds $(SEEDS)) $(if $(DEVICE),--device $(DEVICE)) $(if $(SCHEDULER),--scheduler $(SCHEDULER))

wheel-check: $(READY)  ## install the wheel in a clean environment, and use it there
	OMP_NUM_THREADS=1 $(BIN)/python -m scripts.check_wheel

setup: $(READY)

$(READY): requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 14) else "Python 3.14 or later is needed; try: make PYTHON=python3.14")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --requirement requirements.txt --editable .
	touch $@

# For mypy alone: see mypy_path in pyproject.toml.
$(STUBS): | $(READY)
	$(BIN)/pip install --quiet --no-deps --target $(@D) numpy==2.4.6
