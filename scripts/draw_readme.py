"""Draw docs/canopy.jpg: a synthetic field, next to the plants that ScoutNet finds in it."""

from pathlib import Path

import numpy as np
from PIL import Image

import agrizoo
from agrizoo.imagery.demo_field import draw_field
from agrizoo.imagery.render import tinted

if __name__ == "__main__":
    pixels, _ = draw_field(220, 440)
    overlay = tinted(Image.fromarray(pixels), agrizoo.Predictor("scoutnet.canopy")(pixels).mask)
    sheet = np.hstack([pixels, np.full_like(pixels[:, :8], 255), overlay])
    Image.fromarray(sheet).save(Path(__file__).parent.parent / "docs/canopy.jpg", quality=88)
