import os
import struct
import zlib

import numpy as np
import pillow_heif
import pytest
import rasterio
from PIL import Image, ImageCms, ImageOps
from rasterio.enums import ColorInterp

from agrizoo.bands import RGB
from agrizoo.errors import ImageError
from agrizoo.imagery.preprocess import prepare
from agrizoo.imagery.sources import read_image

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

PIXELS = np.random.default_rng(0).integers(1, 256, (40, 56, 3), np.uint8)
PHOTO = Image.fromarray(PIXELS)
BORDER = np.add.outer(range(40), range(56)) < 20
ALPHA = np.where(BORDER, 0, 255).astype(np.uint8)
BLACK_BORDER = np.where(BORDER[..., None], np.uint8(0), PIXELS)
NIR = 255 - PIXELS[..., 1]


def model_input(image, bands=None, full_scale=None):
    """Return an RGB model's input, on the 8-bit scale, with -255 where there is no data."""
    return 255 * prepare(read_image(image, bands), RGB, full_scale).values(np.s_[:, :], (-1, -1, -1))


def raster(path, pixels, names=None, tags=None, mask=None, **options):
    height, width, count = pixels.shape
    with rasterio.open(path, "w", height=height, width=width, count=count, dtype=pixels.dtype, **options) as file:
        if names:
            file.descriptions = names
        if tags:
            file.colorinterp = [ColorInterp[tag] for tag in tags]
        file.write(np.moveaxis(pixels, 2, 0))
        if mask is not None:
            file.write_mask(mask)


def heic(path, photo=PHOTO, **options):
    pillow_heif.from_pillow(photo).save(path, quality=-1, chroma=444, matrix_coefficients=0, **options)


def described(names):
    return lambda path: raster(path, np.dstack([NIR, PIXELS[..., ::-1]]), names)


FORMS = {
    "phone.HEIC": heic,
    "heic_by_mail.jpg": heic,
    "lossless.jp2": PHOTO.save,
    "photo.ppm": PHOTO.save,
    "with_thumbnail.tif": lambda path: PHOTO.save(path, save_all=True, append_images=[PHOTO.reduce(4)]),
    "pages_as_bands.tif": lambda path: PHOTO.split()[0].save(path, save_all=True, append_images=PHOTO.split()[1:]),
    "planar_big_endian.tif": lambda path: raster(path, PIXELS, interleave="band", endianness="BIG", bigtiff="YES"),
    "zstd.tif": lambda path: raster(path, PIXELS, compress="ZSTD", predictor=2, tiled=True),
    "twelve_bits.tif": lambda path: raster(path, np.uint16((PIXELS * (4095 / 255)).round()), nbits=12),
    "half_floats.tif": lambda path: raster(path, PIXELS / np.float32(255), nbits=16),
    "wavelengths.tif": described(("NIR-842", "Blue (475 nm)", "Green 560nm", "Red-668")),
    "numbered_names.tif": described(("Band 4: Near Infrared", "Band 1 (Blue)", "B03_green", "red_band")),
    "photo.bmp": PHOTO.save,
    "photo.tif": PHOTO.save,
    "opaque.png": PHOTO.convert("RGBA").save,
    "cmyk.tif": PHOTO.convert("CMYK").save,
    "lossless.webp": lambda path: PHOTO.save(path, lossless=True),
    "really_png.jpg": lambda path: PHOTO.save(path, "PNG"),
    "broken_profile.png": lambda path: PHOTO.save(path, icc_profile=b"nonsense"),
    "blé [2] a!b.tif": PHOTO.save,
    "deep.png": lambda path: raster(path, PIXELS * np.uint16(257)),
    "deep.tif": lambda path: raster(path, PIXELS * np.uint16(257)),
    "float.tif": lambda path: raster(path, PIXELS / np.float32(255)),
    "tagged_bgr.tif": lambda path: raster(path, PIXELS[..., ::-1], tags=RGB[::-1], photometric="MINISBLACK"),
    "described.tif": lambda path: raster(path, np.dstack([NIR, PIXELS[..., ::-1]]), ("NIR", "Blue", "Green", "Red")),
    "nir_tagged_as_alpha.tif": lambda path: raster(path, np.dstack([PIXELS, np.where(BORDER, np.uint8(0), NIR)])),
}
WITH_BORDER = {
    "alpha.png": Image.fromarray(np.dstack([PIXELS, ALPHA])).save,
    "keyed.png": lambda path: Image.fromarray(BLACK_BORDER).save(path, transparency=(0, 0, 0)),
    "alpha.tif": lambda path: raster(path, np.dstack([PIXELS, ALPHA])),
    "alpha_of_five.tif": lambda path: raster(path, np.dstack([PIXELS, NIR, ALPHA]), (*RGB, "NIR", "")),
    "nodata.tif": lambda path: raster(path, BLACK_BORDER, nodata=0),
    "float_nodata.tif": lambda path: raster(path, np.where(BORDER[..., None], -1e4, PIXELS / 255), nodata=-1e4),
    "nan.tif": lambda path: raster(path, np.where(BORDER[..., None], np.nan, PIXELS / 255)),
    "mask_band.tif": lambda path: raster(path, PIXELS, mask=ALPHA),
}


@pytest.mark.parametrize("name", FORMS | WITH_BORDER)
def test_each_form_gives_the_same_pixels(name, tmp_path):
    (FORMS | WITH_BORDER)[name](tmp_path / name)
    expected = np.where(BORDER[..., None] & (name in WITH_BORDER), -255.0, PIXELS)
    rounding = {"twelve_bits.tif": 0.07, "half_floats.tif": 0.14}.get(name, 0.01)
    np.testing.assert_allclose(model_input(tmp_path / name), expected, atol=rounding)


@pytest.mark.parametrize("name", ["a.avif", "a.mpo", "progressive.jpg", "cmyk.jpg", "motion.jpg", "ycbcr.tif", "a.gif"])
def test_lossy_forms_give_nearly_the_same_pixels(name, tmp_path):
    smooth, path = PHOTO.resize((7, 5)).resize(PHOTO.size), tmp_path / name
    if name == "ycbcr.tif":
        raster(path, np.asarray(smooth), compress="JPEG", photometric="YCBCR")
    else:
        more = {"save_all": True, "append_images": [PHOTO.reduce(2)]} if name == "a.mpo" else {}
        smooth.convert("CMYK" if "cmyk" in name else "RGB").save(path, progressive="prog" in name, **more)
    if name == "motion.jpg":
        with path.open("ab") as file:
            file.write(b"\0\0\0\x18ftypmp42 a phone's video")
    assert np.abs(model_input(path) - smooth).mean() < 3


def test_a_phones_heic_is_rotated_once(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    heic(tmp_path / "a.heic", exif=exif.tobytes())
    np.testing.assert_allclose(model_input(tmp_path / "a.heic"), np.rot90(PIXELS, -1), atol=0.01)


@pytest.mark.parametrize(
    ("name", "write", "message"),
    [
        ("DJI_0001.DNG", lambda path: PHOTO.save(path, "TIFF"), "raw file"),
        ("pages.tif", lambda path: PHOTO.save(path, save_all=True, append_images=[PHOTO]), "several pages"),
        ("two_reds.tif", described(("Red-650", "Blue", "Green", "Red-668")), "red650.*--bands"),
        pytest.param(
            "pipe.jpg",
            lambda path: os.mkfifo(path),
            "pipe",
            marks=pytest.mark.skipif(os.name == "nt", reason="no FIFOs"),
        ),
    ],
)
def test_an_ambiguous_file_gets_an_error(name, write, message, tmp_path):
    write(tmp_path / name)
    with pytest.raises(ImageError, match=f"{name}.*{message}"):
        model_input(tmp_path / name)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_photos_are_upright(orientation, suffix, tmp_path):
    path, exif = tmp_path / f"turned.{suffix}", Image.Exif()
    exif[274] = orientation
    PHOTO.save(path, exif=exif)
    with Image.open(path) as opened, Image.open(path) as reference:
        expected = np.asarray(ImageOps.exif_transpose(reference))
        assert expected.shape[0] == (56 if orientation > 4 else 40)
        np.testing.assert_allclose(model_input(path), expected, atol=0.01)
        np.testing.assert_allclose(model_input(opened), expected, atol=0.01)


def test_a_colour_profile_is_applied(tmp_path):
    """The profile is sRGB's with its red and blue primaries swapped, so the right answer is known."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    profile = profile.replace(b"rXYZ", b"????").replace(b"bXYZ", b"rXYZ").replace(b"????", b"bXYZ")
    profile = profile.replace("sRGB".encode("utf-16-be"), "BGR!".encode("utf-16-be"))
    Image.fromarray(PIXELS[..., ::-1]).save(tmp_path / "wide.png", icc_profile=profile)
    np.testing.assert_allclose(model_input(tmp_path / "wide.png"), PIXELS, atol=1.01)


@pytest.mark.parametrize(
    ("array", "options"),
    [
        (PIXELS / 255, {}),
        (PIXELS * np.uint16(257), {}),
        (np.dstack([PIXELS, np.full_like(NIR, 255)]), {}),
        (PIXELS[..., ::-1], {"bands": RGB[::-1]}),
        (np.dstack([NIR, PIXELS]), {"bands": ("nir", *RGB)}),
        (PIXELS * np.uint16(16), {"full_scale": 4080}),
        (PIXELS, {"full_scale": 4080}),
    ],
)
def test_each_form_of_array_gives_the_same_pixels(array, options):
    np.testing.assert_allclose(model_input(array, **options), PIXELS, atol=0.01)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (PIXELS[..., 0], "needs the bands red, green, blue, and this has gray"),
        (np.dstack([PIXELS, NIR]), "--bands"),
        (PIXELS.transpose(2, 0, 1), "H x W x C"),
        (PIXELS[:0], "H x W x C"),
        (PIXELS.astype(float), "--full-scale"),
        (PIXELS.astype(int), "--full-scale"),
        (PIXELS * np.uint16(16), "--full-scale"),
        (PIXELS / 127.5 - 1, "--full-scale"),
        (PIXELS > 9, "bool"),
        (None, "NoneType"),
    ],
)
def test_ambiguous_arrays_are_refused(array, message):
    with pytest.raises(ImageError, match=message):
        model_input(array)


def test_unnamed_bands_are_never_taken_for_colours(tmp_path):
    raster(tmp_path / "five.tif", np.dstack([PIXELS, NIR, NIR]), photometric="RGB")
    with pytest.raises(ImageError, match=r"five\.tif.*--bands"):
        model_input(tmp_path / "five.tif")


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "bmp", "heic"])
@pytest.mark.parametrize("fraction", [0, 0.005, 0.5])
def test_a_truncated_file_gets_an_error(suffix, fraction, tmp_path):
    path = tmp_path / f"cut.{suffix}"
    (heic if suffix == "heic" else PHOTO.save)(path)
    path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])
    with pytest.raises(ImageError, match=path.name):
        model_input(path)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "a.webp", "a.bmp", "a.gif", "deep.png", "described.tif"])
def test_a_file_with_bad_bytes_is_read_or_gets_an_error(name, tmp_path, capfd):
    path, rng, exif = tmp_path / name, np.random.default_rng(0), Image.Exif()
    exif[274] = 6
    FORMS.get(name, lambda path: PHOTO.save(path, exif=exif))(path)
    original, refused = np.frombuffer(path.read_bytes(), np.uint8), 0
    for _ in range(100):
        data = original.copy()
        data[rng.integers(200, size=2)] = rng.integers(256, size=2)
        path.write_bytes(data)
        try:
            assert read_image(path).pixels.ndim == 3
        except ImageError as error:
            refused += name in str(error)
    assert refused and "Traceback" not in capfd.readouterr().err


def test_a_huge_image_is_refused_from_its_header(tmp_path):
    path = tmp_path / "huge.png"
    PHOTO.save(path)
    data, limit = path.read_bytes(), Image.MAX_IMAGE_PIXELS
    header = b"IHDR" + struct.pack(">II", 30_000, 30_000) + data[24:29]
    path.write_bytes(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])
    with pytest.raises(ImageError, match="400 megapixels"):
        model_input(path)
    assert limit == Image.MAX_IMAGE_PIXELS
