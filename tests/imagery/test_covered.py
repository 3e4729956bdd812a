import numpy as np
import shapely
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from rasterio.features import rasterize

from agrizoo.imagery.coverage import covered
from agrizoo.imagery.runs import runs_inside


@given(st.integers(0, 9999), st.integers(3, 12), st.sampled_from([1, 2.5]))
def test_any_ring_covers_the_pixels_that_gdal_gives_it(seed, points, scale):
    polygon = shapely.Polygon(np.random.default_rng(seed).uniform(-10, 60, (points, 2)) * scale)
    expected = rasterize([polygon], (50, 45), transform=Affine.scale(scale))[7:, 3:]
    assert np.array_equal(covered(polygon, (slice(7, 50), slice(3, 45)), Affine.scale(scale)), expected)


def test_plots_whose_edges_pass_through_pixel_centres_share_no_pixel():
    plots = [shapely.box(x, y, x + 3, y + 3) for x in (-0.5, 2.5) for y in (-0.5, 2.5)]
    assert (sum(covered(plot, (slice(0, 5), slice(0, 5))) for plot in plots) == 1).all()


@given(st.integers(0, 9999), st.integers(1, 5))
def test_sums_over_runs_are_those_over_the_pixels_that_gdal_gives_each_polygon(seed, count):
    rng = np.random.default_rng(seed)
    first, second = (shapely.Polygon(points) for points in rng.uniform(-10, 60, (2, 6, 2)))
    centre = shapely.Point(rng.uniform(0, 50, 2))
    ring = centre.buffer(20).difference(centre.buffer(8))
    shapes = [shapely.box(90, 9, 99, 20), first, ring, shapely.MultiPolygon([first, second, ring]), first.envelope]
    runs = runs_inside(np.array(shapes[:count]), (slice(7, 50), slice(3, 45)))
    for values in (rng.normal(size=(43, 42)), rng.random((43, 42)) < 0.5):
        expected = [values[rasterize([shape], (50, 45))[7:, 3:] > 0].sum() for shape in shapes[:count]]
        np.testing.assert_allclose(np.bincount(runs.polygons, runs.sums(values), count), expected, atol=1e-9)
