"""Makes `python -m agrizoo` run the `agrizoo` command."""

from agrizoo.cli import main

main()
