"""Install the project and its tools in .venv, then run every check. Any arguments go to pytest."""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PROGRAMS = ROOT / ".venv" / ("Scripts" if sys.platform == "win32" else "bin")
COMMANDS = [
    ["python", "-m", "pip", "install", "--quiet", "--editable", ".[dev]"],
    ["ruff", "check", "."],
    ["ruff", "format", "--check", "."],
    ["mypy"],
    ["lint-imports"],
    ["pytest", "--numprocesses", "2", "--dist", "worksteal", *sys.argv[1:]],
]

if __name__ == "__main__":
    if not PROGRAMS.exists():
        venv.create(PROGRAMS.parent, with_pip=True, symlinks=sys.platform != "win32")
    for program, *arguments in COMMANDS:
        done = subprocess.run([PROGRAMS / program, *arguments], cwd=ROOT, env=os.environ | {"OMP_NUM_THREADS": "1"})
        if done.returncode:
            sys.exit(done.returncode)
