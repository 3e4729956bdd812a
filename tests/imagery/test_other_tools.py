"""Rasters as cameras, stitchers, photo editors and GIS programs write them."""

import base64
import re
import struct
import zlib

import numpy as np
import pytest
import rasterio.shutil
from affine import Affine
from geodata import UTM, grid, painted, write_raster
from PIL import Image, ImageCms
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS

import agrizoo
from agrizoo.bands import RGB
from agrizoo.errors import ImageError
from agrizoo.imagery.preprocess import prepare
from agrizoo.imagery.search import find_images
from agrizoo.imagery.sources import open_image, read_image

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
PICTURE = np.random.default_rng(0).integers(1, 256, (20, 24, 3), np.uint8)
PLACE = grid()["transform"]
NOWHERE = {"crs": None, "transform": None}
SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
# A profile with the primaries of red and green exchanged.
SWAPPED = SRGB.replace(b"rXYZ", b"?XYZ").replace(b"gXYZ", b"rXYZ").replace(b"?XYZ", b"gXYZ")
SWAPPED = SWAPPED.replace("sRGB".encode("utf-16-be"), "swap".encode("utf-16-be"))


def with_profile(path, pixels, profile):
    encoded = base64.b64encode(profile).decode()
    return read_image(write_raster(path, pixels, **NOWHERE, photometric="RGB", source_icc_profile=encoded)).pixels


@pytest.mark.parametrize("scale", [np.uint8(1), np.uint16(257)])
def test_a_profile_is_applied_at_any_depth(scale, tmp_path):
    converted = with_profile(tmp_path / "a.tif", PICTURE * scale, SWAPPED)
    assert converted.dtype == scale.dtype
    np.testing.assert_allclose(converted / scale, PICTURE[..., [1, 0, 2]], atol=1)


@pytest.mark.parametrize(
    ("pixels", "profile"),
    [
        (PICTURE * np.uint16(251), SRGB),
        (PICTURE * np.uint16(16), SWAPPED),
        (np.dstack([PICTURE, PICTURE[::-1, :, 0]]), SWAPPED),
        (np.dstack([PICTURE, PICTURE[::-1, :, 0]]) * np.uint16(251), SRGB),
    ],
)
def test_a_profile_takes_no_bits_and_no_band(pixels, profile, tmp_path):
    assert np.array_equal(with_profile(tmp_path / "a.tif", pixels, profile), pixels)


@pytest.mark.parametrize(
    ("dtype", "nodata", "names", "scales", "is_gap"),
    [
        (np.float32, -10000, "red,green,blue", None, True),
        (np.uint16, 0, "red,green,nir", None, True),
        (np.uint16, 65535, "red,green,nir", ([1e-5] * 3, [0] * 3), True),
        (np.uint16, 0, "red,green,blue", None, False),
        (np.uint16, 0, "red,green,blue", ([1e-5] * 3, [0] * 3), False),
        (np.uint8, 0, "red,green,nir", None, False),
    ],
)
def test_one_band_without_data_makes_a_gap_unless_its_value_is_a_shade(dtype, nodata, names, scales, is_gap, tmp_path):
    pixels = PICTURE.astype(dtype)
    pixels[:, 20:, 2] = nodata
    image = read_image(write_raster(tmp_path / "a.tif", pixels, names, scales=scales, nodata=nodata))
    assert prepare(image, image.bands, 255).count_valid() == 20 * (20 if is_gap else 24)
    assert prepare(image, ("red", "green"), 255).valid is None


def control_points(error=0):
    corners = [(0, 0), (24, 0), (0, 20), (24, 20)]
    return [GroundControlPoint(y, x, *PLACE @ (x + error * (x * y > 0), y)) for x, y in corners]


def test_control_points_on_a_regular_grid_place_a_raster(tmp_path):
    found = open_image(write_raster(tmp_path / "a.tif", PICTURE, transform=None, gcps=control_points())).grid
    assert found.crs == UTM and found.transform.almost_equals(PLACE, 1e-6)


RPC = {f"{key}_{kind}": "1" for key in ("LINE", "SAMP", "LAT", "LONG", "HEIGHT") for kind in ("OFF", "SCALE")}
RPC |= {f"{key}_{part}_COEFF": "1 " * 20 for key in ("LINE", "SAMP") for part in ("NUM", "DEN")}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"transform": None, "gcps": control_points(9)}, "control points"),
        (NOWHERE | {"rpcs": RPC}, "RPCs"),
        ({"crs": None}, "no CRS"),
    ],
)
def test_georeferencing_that_cannot_be_used_is_named(options, cause, tmp_path):
    source = open_image(write_raster(tmp_path / "a.tif", PICTURE, **options))
    assert source.grid is None and cause in source.sample.unplaced


@pytest.mark.parametrize(
    ("image", "name", "text"),
    [
        ("a.tif", "a.prj", CRS.from_string(UTM).to_wkt(version="WKT1_ESRI")),
        ("a.tif", "a.tif.prj", "EPSG:32632\n"),
        ("a.png", "a.PRJ", "+proj=utm +zone=32 +datum=WGS84"),
        ("a.png", "a.png.aux.xml", f"<PAMDataset><SRS>{UTM}</SRS></PAMDataset>"),
    ],
)
def test_a_crs_may_be_in_a_sidecar(image, name, text, tmp_path):
    Image.fromarray(PICTURE).save(tmp_path / image)
    (tmp_path / "a.wld").write_text("0.5\n0\n0\n-0.5\n500000.25\n5199999.75\n")
    assert "no CRS" in open_image(tmp_path / image).sample.unplaced
    (tmp_path / name).write_text(text)
    found = open_image(tmp_path / image).grid
    assert found.crs.to_epsg() == 32632 and found.transform == Affine(0.5, 0, 500_000, 0, -0.5, 5_200_000)


def mosaic(path, *sources, extra=""):
    """A VRT of tiles that are 12 pixels wide, side by side."""

    def band(number):
        tiles = "".join(
            f'<SimpleSource><SourceFilename relativeToVRT="1">{name}</SourceFilename><SourceBand>{number}</SourceBand>'
            f'<SrcRect xOff="0" yOff="0" xSize="12" ySize="20"/>'
            f'<DstRect xOff="{12 * at}" yOff="0" xSize="12" ySize="20"/>'
            "</SimpleSource>"
            for at, name in enumerate(sources)
        )
        return f'<VRTRasterBand dataType="Byte" {extra}>{tiles}</VRTRasterBand>'

    place = f"<SRS>{UTM}</SRS><GeoTransform>{str(PLACE.to_gdal())[1:-1]}</GeoTransform>"
    path.write_text(f'<VRTDataset rasterXSize="24" rasterYSize="20">{place}{band(1)}{band(2)}{band(3)}</VRTDataset>')
    return path


def test_a_vrt_is_read_as_the_raster_that_it_shows(tmp_path):
    write_raster(tmp_path / "a & b.tif", PICTURE[:, :12])
    write_raster(tmp_path / "tiles/c.tif", PICTURE[:, 12:])
    source = open_image(mosaic(tmp_path / "all.vrt", "C:\\moved\\a &amp; b.tif", "tiles/c.tif"))
    assert np.array_equal(source.read().pixels, PICTURE) and source.grid.transform.almost_equals(PLACE)
    assert [path.name for path in find_images(tmp_path)] == ["a & b.tif", "c.tif"]

    (tmp_path / "views").mkdir()
    named = write_raster(tmp_path / "d.tif", PICTURE, "nir,red,green", nodata=0)
    rasterio.shutil.copy(named, tmp_path / "views/d.vrt", driver="VRT")
    [found] = find_images(tmp_path / "views")
    image = read_image(found)
    assert (image.bands, image.nodata) == (("nir", "red", "green"), 0) and np.array_equal(image.pixels, PICTURE)


def test_a_mask_that_belongs_to_one_band_makes_a_gap(tmp_path):
    write_raster(tmp_path / "a.tif", PICTURE[:, :12])
    path = mosaic(tmp_path / "all.vrt", "a.tif", "a.tif")
    left_half = re.search("<SimpleSource>.*?</SimpleSource>", path.read_text())[0]
    start, end, rest = path.read_text().rpartition("</VRTRasterBand>")
    path.write_text(f'{start}<MaskBand><VRTRasterBand dataType="Byte">{left_half}{end}</MaskBand>{end}{rest}')
    assert read_image(path).valid.all(0).tolist() == [True] * 12 + [False] * 12


@pytest.mark.parametrize(
    ("source", "extra", "message"),
    [
        ("/vsimem/a.tif", "", "not a local file"),
        ("gone.tif", "", "gone.tif, which is missing"),
        ("all.vrt", "", "not a TIFF"),
        ("a.tif", 'subClass="VRTRawRasterBand"', "not a plain mosaic"),
        ("a.tif", 'SourceFilename="b.tif"', "not a plain mosaic"),
        ("a.tif", "<", "damaged"),
    ],
)
def test_a_vrt_may_only_join_local_rasters(source, extra, message, tmp_path):
    write_raster(tmp_path / "a.tif", painted(np.ones((20, 12))))
    with pytest.raises(ImageError, match=rf"all\.vrt: .*{message}"):
        open_image(mosaic(tmp_path / "all.vrt", source, extra=extra))


def test_a_raw_capture_is_told_to_be_stitched_but_its_one_band_can_be_used(tmp_path):
    xmp = b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:Description drone-dji:BandName="NIR"/></x:xmpmeta>'
    Image.fromarray(PICTURE[..., 0] * np.uint16(257)).save(
        path := tmp_path / "DJI_0001_MS_NIR.TIF", tiffinfo={700: xmp}
    )
    for attempt in (lambda: prepare(read_image(path), RGB), lambda: read_image(path, ["red", "nir"])):
        with pytest.raises(ImageError, match="Stitch the flight"):
            attempt()
    assert prepare(read_image(path, ["nir"]), ("nir",)).shape == (20, 24)


def test_a_raw_capture_that_lost_its_metadata_gets_the_same_advice(tmp_path):
    Image.fromarray(PICTURE[..., 0] * np.uint16(257)).save(tmp_path / "IMG_0001_4.tif")
    with pytest.raises(ImageError, match="Stitch the flight"):
        prepare(read_image(tmp_path / "IMG_0001_4.tif"), ("ndvi",))


def test_an_oversized_16_bit_png_is_refused_before_it_is_decoded(tmp_path):
    """Its pixels are missing, so decoding it would give another error."""
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", 30_000, 30_000, 16, 0, 0, 0, 0), b"IDAT" + b"damaged"]
    body = b"".join(struct.pack(">I", len(each) - 4) + each + struct.pack(">I", zlib.crc32(each)) for each in chunks)
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + body)
    with pytest.raises(ImageError, match="exceeds the limit"):
        read_image(tmp_path / "a.png")


def test_predict_says_that_a_result_has_no_place_on_the_map(tmp_path, capsys):
    agrizoo.predict("threshold.exg", write_raster(tmp_path / "a.tif", PICTURE, crs=None), tmp_path / "out")
    assert "no CRS" in capsys.readouterr().err and (tmp_path / "out/a.png").exists()
