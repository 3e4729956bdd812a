"""Draw docs/canopy.jpg: a synthetic field, next to the plants that ScoutNet finds in it."""

from pathlib import Path

import numpy as np
from PIL import Image

import agrizoo
from agrizoo.imagery.colours import class_colours
from agrizoo.imagery.demo_field import draw_field
from agrizoo.imagery.render import overlay

if __name__ == "__main__":
    pixels, _ = draw_field(220, 440)
    result = agrizoo.Predictor("scoutnet.canopy")(pixels)
    tinted = overlay(Image.fromarray(pixels), result.mask, class_colours(result.classes))
    sheet = np.hstack([pixels, np.full_like(pixels[:, :8], 255), tinted])
    Image.fromarray(sheet).save(Path(__file__).parent.parent / "docs/canopy.jpg", quality=88)
