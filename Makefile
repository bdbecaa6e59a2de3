# Each target sets up all that it needs, under this folder.
PYTHON ?= python3
BIN := .venv/bin
# Real servers and langchain-mcp-adapters need mcp 1.x, so the tests run them from an environment of their own.
LEGACY := .venv-mcp1
# Agent frameworks, in an environment where aw-bridge is not installed, as users have them.
AGENTS := .venv-agents
# Trainers' own clients. Each pins another version of mcp.
TRAINERS := .venv-verifiers/.ready .venv-openenv/.ready
# Most installed modules are never imported, so each is compiled on first use, and Python must be free to keep that.
unexport PYTHONDONTWRITEBYTECODE
PIP := -m pip install --quiet --no-compile
INSTALL := $(BIN)/python $(PIP) -c constraints.txt
# One worker more than a small machine has cores, since tests also wait.
PYTEST := $(BIN)/pytest -n 3 --maxschedchunk 1

.PHONY: demo test test-fast test-interop test-vllm bench lint format docs site clean

demo: .venv/.demo
	@PATH="$(CURDIR)/$(BIN):$$PATH" sh examples/refunds/demo.sh build/demo

test: .venv/.dev $(LEGACY)/.ready
	$(PYTEST) $(ARGS)

test-fast: .venv/.dev
	$(BIN)/pytest -n 2 tests/unit $(ARGS)

test-interop: .venv/.dev $(LEGACY)/.ready $(AGENTS)/.ready $(TRAINERS) tests/interop/node_modules/.ready
	$(PYTEST) -m interop $(ARGS)

test-vllm: .venv/.dev
	@test -n "$(VLLM_URL)" || { echo "Usage: make test-vllm VLLM_URL=http://127.0.0.1:8000/v1"; exit 2; }
	VLLM_URL="$(VLLM_URL)" $(BIN)/pytest -m vllm $(ARGS)

bench: .venv/.dev .venv-adk/.ready .venv-strands/.ready
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/python benchmarks/speed/measure.py $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

format: .venv/.dev
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

docs: .venv/.dev
	$(BIN)/python scripts/generate_reference.py

# The strict build fails on a link or an anchor that leads nowhere.
site: .venv/.dev
	$(BIN)/zensical build --clean --strict

clean:
	rm -rf .venv .venv-* build tests/interop/node_modules

.venv/.ready: constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11+ is needed. Try: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(INSTALL) --upgrade pip
	@touch $@

.venv/.demo: .venv/.ready pyproject.toml
	$(INSTALL) -e '.[local,langgraph]' --group demo
	@touch $@

.venv/.dev: .venv/.ready pyproject.toml
	$(INSTALL) -e '.[train,langgraph,litellm,ray]' --group dev
	@touch $@ .venv/.demo

vpath %-requirements.txt tests benchmarks/speed
.venv-%/.ready: %-requirements.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python $(PIP) -r $<
	@touch $@

tests/interop/node_modules/.ready: tests/interop/package.json
	cd tests/interop && npm install --no-package-lock --no-audit --no-fund --loglevel=error
	@touch $@
