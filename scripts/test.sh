#!/usr/bin/env bash
# Installs the project and its tools in .venv, then runs every check. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."

[ -d .venv ] || python3 -m venv .venv
source .venv/bin/activate
python -m pip install --quiet --editable '.[dev]'

ruff check .
ruff format --check .
mypy
lint-imports
OMP_NUM_THREADS=1 pytest --numprocesses 2 --dist loadfile "$@"
