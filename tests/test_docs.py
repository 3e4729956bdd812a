"""The manual's examples run, and its links and references hold."""

import json
import re
import runpy
import shlex
from pathlib import Path

import numpy as np
import pytest
from geodata import painted, write_polygons, write_raster
from PIL import Image
from planted import discs

import agrizoo.exporting.onnx_graphs

ROOT = Path(__file__).parent.parent
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
BLOCKS = {
    name: re.findall(r"^```(sh|python)\n(.*?)^```", path.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    for name, path in PAGES.items()
}
SHORTER = {
    r"--(minutes|epochs) \d+": "--epochs 0.01",
    r"--(seeds|folds) \d+": r"--\1 2",
    r"^python -m agrizoo.bench": "agrizoo bench",
    r"--all\b": "threshold",
    r"^(agrizoo bench .*)": r"\1 --seconds 0",
    r"^(agrizoo compare .*)": r"\1 --no-speed",
    r"(train \S+ \S+ --out \S+)(?!.*--recipe)(?= )": r"\1 --recipe small.json",
    "--recipe ulku": "--recipe small-ulku.json",
    r"^(agrizoo eval my-model .*)": r"\1 --engine torch",
}
"""Substitutions that make each command end within seconds."""
ELSEWHERE = ("python3 -m venv", "python3 scripts/check.py")
"""These blocks install, so they do not run here. CI runs the second, and test_package.py tests the wheel."""


def shortened_commands(block):
    """Yield the commands of a shell block, without comments, and with the substitutions of `SHORTER`."""
    for line in block.splitlines():
        command = line.partition("#")[0].strip()
        for pattern, shorter in SHORTER.items():
            command = re.sub(pattern, shorter, command)
        if command:
            yield command


@pytest.mark.parametrize("page", [name for name, blocks in BLOCKS.items() if blocks])
def test_the_examples_run(page, cli, write_set, field, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_set(tmp_path / "my-labels", {"train": 3, "val": 1})
    Path("photos").symlink_to("my-labels/val/images")
    Image.fromarray(field[0]).save("photo.jpg")
    write_raster(tmp_path / "ortho.tif", field[0])
    for name in ("field.gpkg", "plots.gpkg")[: 1 if page == "plots.md" else 2]:
        write_polygons(tmp_path / name, [(10, 10, 240, 190)])
    for name, heights in {"dsm.tif": 400 + 0.4 * field[1], "dtm.tif": 400 + 0.0 * field[1]}.items():
        write_raster(tmp_path / name, heights)
    for date in ("2026-06-01", "2026-06-14"):
        write_raster(tmp_path / f"flights/{date}.tif", field[0])
    small = {"crop": 32, "batch_size": 2, "fine_tune_rate": 1e-6}
    Path("small.json").write_text(json.dumps(small))
    Path("small-ulku.json").write_text(json.dumps(small | {"base": "ulku"}))
    has_rows = any(re.search("^agrizoo (rows|count) ", text, re.MULTILINE) for _, text in BLOCKS[page])
    if has_rows:  # Only a threshold is sure to find plants as plain as these.
        sown = [(x, y + x % 7) for x in range(15, 250, 30) for y in range(5, 200, 15)]
        write_raster(tmp_path / "ortho.tif", painted(discs(field[1].shape, [*sown, (90, 90)], 4)))
    names = {"agrizoo": agrizoo, "pixels": np.array(field[0])}
    for kind, text in BLOCKS[page]:
        if kind == "python":
            exec(text.replace('"path/to/agrizoo"', repr(str(ROOT))), names)
        elif not text.startswith(ELSEWHERE):
            if has_rows:
                text = text.replace("predict scoutnet.canopy ortho.tif", "predict threshold.exg ortho.tif")
            for line in shortened_commands(text):
                program, *words = shlex.split(line)
                done = cli(*words)
                assert (program, done.exit_code) == ("agrizoo", 0), f"{line}\n{done.stderr}"


def test_the_reference_is_current():
    pages = runpy.run_path(str(ROOT / "scripts/write_reference.py"))["pages"]()
    assert {path: path.read_text("utf-8") for path in pages} == pages, "Run python scripts/write_reference.py"


@pytest.mark.parametrize("page", PAGES)
def test_each_link_leads_somewhere_and_the_readme_lists_the_page(page):
    assert page == "README.md" or f"(docs/{page})" in PAGES["README.md"].read_text("utf-8")
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page].read_text("utf-8")):
        target = PAGES[page].parent / file if file else PAGES[page]
        assert target.exists(), file
        headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings]
