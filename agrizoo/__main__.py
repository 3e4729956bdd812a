"""`python -m agrizoo` is `agrizoo`."""

from agrizoo.cli import main

main()
