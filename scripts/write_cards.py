"""Write model_cards/ from the registry and the specs of the released weights."""

from pathlib import Path

from agrizoo.catalogue import ARCHITECTURES
from agrizoo.store.folder import BUNDLED, CARD, WEIGHTS
from agrizoo.store.names import resolve

FOLDER = Path(__file__).parent.parent / "model_cards"


def cards() -> dict[Path, str]:
    pages = {
        FOLDER / f"{name}.md": resolve(name).card() for arch in ARCHITECTURES for name in (arch.name, *arch.released)
    }
    return pages | {file.with_name(CARD): resolve(file.parent.name).card() for file in BUNDLED.glob(f"*/{WEIGHTS}")}


if __name__ == "__main__":
    for path, text in cards().items():
        path.write_text(text, "utf-8")
