"""Push all bundled weights to the Hub as ORG/arch.tag, and print the catalogue entries that point to them.

python scripts/publish.py ORG
"""

import argparse

import agrizoo
from agrizoo.catalogue import ARCHITECTURES
from agrizoo.store.hub import PREFIX

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("org", help="the account or organisation")
    org = parser.parse_args().org
    for arch in ARCHITECTURES:
        for (tag, hub), name in zip(arch.tags.items(), arch.released, strict=True):
            if not isinstance(hub, str):
                source = agrizoo.push_to_hub(name, f"{org}/{name}").removeprefix(PREFIX)
                print(f'{arch.name}: "{tag}": "{source}"')
