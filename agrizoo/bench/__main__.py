"""`python -m agrizoo.bench` is `agrizoo bench`."""

import sys

from agrizoo.cli import main

main(["bench", *sys.argv[1:]])
