import numpy as np
import shapely
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from rasterio.features import rasterize

from agrizoo.imagery.vectors import covered


@given(st.integers(0, 9999), st.integers(3, 12), st.sampled_from([1, 2.5]))
def test_any_ring_covers_the_pixels_that_gdal_gives_it(seed, points, scale):
    polygon = shapely.Polygon(np.random.default_rng(seed).uniform(-10, 60, (points, 2)) * scale)
    expected = rasterize([polygon], (50, 45), transform=Affine.scale(scale))[7:, 3:]
    assert np.array_equal(covered(polygon, (slice(7, 50), slice(3, 45)), Affine.scale(scale)), expected)


def test_plots_whose_edges_pass_through_pixel_centres_share_no_pixel():
    plots = [shapely.box(x, y, x + 3, y + 3) for x in (-0.5, 2.5) for y in (-0.5, 2.5)]
    assert (sum(covered(plot, (slice(0, 5), slice(0, 5))) for plot in plots) == 1).all()
