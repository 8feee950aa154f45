"""Pillow's filters, in a third of its time on the platforms that `cykooz.resizer` is built for."""

from importlib.util import find_spec

from PIL import Image

Box = tuple[float, float, float, float]

_HAS_SIMD = find_spec("cykooz_resizer") is not None
_FILTERS = {"bilinear": "bilinear", "bicubic": "catmull_rom", "lanczos": "lanczos3"}
_PIXEL_TYPES = {"L": "U8", "LA": "U8x2", "RGB": "U8x3", "RGBA": "U8x4", "CMYK": "U8x4"}
_MOST_PIXELS_TO_COPY = 4_000_000  # Larger images go to Pillow, which first averages blocks and copies nothing.


def resample(image: Image.Image, box: Box, side: int, interpolation: str) -> Image.Image:
    """The part within `box`, as a square. For an image in one of `eight_bit`'s modes."""
    # Its version 4.0 crashes the process on some enlargements: those that start exactly on a pixel's centre.
    shrinks = min(box[2] - box[0], box[3] - box[1]) > side
    if _HAS_SIMD and shrinks and interpolation in _FILTERS and image.width * image.height <= _MOST_PIXELS_TO_COPY:
        return _with_simd(image, box, side, interpolation)
    return image.resize((side, side), Image.Resampling[interpolation.upper()], box, reducing_gap=3)


def _with_simd(image: Image.Image, box: Box, side: int, interpolation: str) -> Image.Image:
    import cykooz_resizer as simd

    (left, top, right, bottom), pixel_type = box, simd.PixelType[_PIXEL_TYPES[image.mode]]
    options = simd.ResizeOptions(
        resize_alg=simd.ResizeAlg.convolution(simd.FilterType[_FILTERS[interpolation]]),
        crop_box=simd.CropBox(left, top, right - left, bottom - top),
        use_alpha=image.mode.endswith("A"),
    )
    result = simd.ImageData(side, side, pixel_type)
    simd.Resizer().resize(simd.ImageData(*image.size, pixel_type, image.tobytes()), result, options)
    return Image.frombytes(image.mode, (side, side), result.get_buffer())
