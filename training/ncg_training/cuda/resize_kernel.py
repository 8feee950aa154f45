"""One Triton kernel that crops, resizes, turns and converts to sRGB a batch of images of different sizes.

Processes that share a GPU take turns at it, and a turn costs more than a kernel does. So a batch launches only this.
Each image has a job, a row of numbers that `resizing` writes: four for the image, then six for each axis.
"""

import triton
import triton.language as tl


@triton.jit
def resize_kernel(
    jobs: tl.tensor,
    results: tl.tensor,
    size: tl.constexpr,
    cubic: tl.constexpr,
    grain: tl.constexpr,
    tile: tl.constexpr,
    lanes: tl.constexpr,
) -> None:
    """Makes `tile` pixels of one result, from `lanes` by `lanes` pixels of the source for each at a time."""
    job = jobs + tl.program_id(0) * 16
    source, table, row = _address(job), tl.load(job + 1), tl.load(job + 2).to(tl.int64)
    place = tl.minimum(tl.program_id(1) * tile + tl.arange(0, tile)[:, None, None], size * size - 1)
    transposed = tl.load(job + 3) > 0
    across = _axis(job + 4, tl.where(transposed, place // size, place % size), size, cubic)
    down = _axis(job + 10, tl.where(transposed, place % size, place // size), size, cubic)
    red, green, blue = _resampled(source, across, down, cubic, lanes)
    if table > 0:
        red, green, blue = _looked_up(_address(job + 1), red, green, blue, grain)
    result = results + (row * size * size + place) * 3
    tl.store(result, (red + 0.5).to(tl.uint8))
    tl.store(result + 1, (green + 0.5).to(tl.uint8))
    tl.store(result + 2, (blue + 0.5).to(tl.uint8))


@triton.jit
def _address(field: tl.tensor) -> tl.tensor:
    return tl.load(field).to(tl.int64).to(tl.pointer_type(tl.uint8))


@triton.jit
def _axis(fields: tl.tensor, index: tl.tensor, size: tl.constexpr, cubic: tl.constexpr) -> tl.tuple:
    """The first pixel that each result draws on, how many it does, the image's length, and what `_weights` needs."""
    start, step = tl.load(fields).to(tl.float32), tl.load(fields + 1).to(tl.float32)
    block, length = tl.load(fields + 2).to(tl.int32), tl.load(fields + 3).to(tl.int32)
    repeats, backwards = tl.load(fields + 4).to(tl.int32), tl.load(fields + 5) > 0
    centre, spread = start + step * (tl.where(backwards, size - 1 - index, index) + 0.5), tl.maximum(step, 1.0)
    reach = spread * (2 if cubic else 1)
    first = tl.floor(centre - reach + 0.5).to(tl.int32) * block - repeats
    return first, tl.ceil(2 * reach).to(tl.int32) * block + 2 * repeats, length, centre, spread, block, repeats


@triton.jit
def _filter(axis: tl.tuple, pixel: tl.tensor, cubic: tl.constexpr) -> tl.tensor:
    """Pillow's, on blocks of pixels."""
    _, _, length, centre, spread, block, _ = axis
    distance = tl.abs(tl.floor((pixel + 0.5) / block) + 0.5 - centre) / spread
    if cubic:
        near = (1.5 * distance - 2.5) * distance * distance + 1
        weight = tl.where(distance < 1, near, ((2.5 - 0.5 * distance) * distance - 4) * distance + 2)
    else:
        weight = tl.maximum(1 - distance, 0.0)
    return tl.where((distance < 2) & (pixel >= 0) & (pixel < length), weight, 0.0)


@triton.jit
def _weights(axis: tl.tuple, tap: tl.tensor, cubic: tl.constexpr) -> tl.tuple:
    """A pixel, and what it gives sharply and smoothly. The second interpolates colour that was only repeated."""
    first, _, length, _, _, _, repeats = axis
    pixel = first + tap
    sharp, beside = _filter(axis, pixel, cubic), _filter(axis, pixel - 1, cubic) + _filter(axis, pixel + 1, cubic)
    smooth = tl.where(repeats > 0, sharp / 2 + beside / 4, sharp)
    nearest = tl.minimum(tl.maximum(pixel, 0), length - 1)
    return nearest, sharp, tl.where(nearest == pixel, smooth, 0.0)


@triton.jit
def _resampled(
    source: tl.tensor, across: tl.tuple, down: tl.tuple, cubic: tl.constexpr, lanes: tl.constexpr
) -> tl.tuple:
    """The colour of the smooth picture, with the brightness of the sharp one."""
    width, plane = across[2], across[2] * down[2]
    red = tl.zeros(across[0].shape, tl.float32)
    green, blue, brightness, all_smooth, all_sharp = red, red, red, red, red
    for tap_down in range(0, down[1], lanes):
        y, sharp_y, smooth_y = _weights(down, tap_down + tl.arange(0, lanes)[None, :, None], cubic)
        for tap_across in range(0, across[1], lanes):
            x, sharp_x, smooth_x = _weights(across, tap_across + tl.arange(0, lanes)[None, None, :], cubic)
            sharp, smooth, at = sharp_x * sharp_y, smooth_x * smooth_y, source + y * width + x
            r, g, b = _colour(at, plane)
            red, green, blue = red + _sum(smooth * r), green + _sum(smooth * g), blue + _sum(smooth * b)
            brightness += _sum(sharp * _luma(r, g, b))
            all_smooth, all_sharp = all_smooth + _sum(smooth), all_sharp + _sum(sharp)
    red, green, blue = red / all_smooth, green / all_smooth, blue / all_smooth
    detail = brightness / all_sharp - _luma(red, green, blue)
    return tl.clamp(red + detail, 0, 255), tl.clamp(green + detail, 0, 255), tl.clamp(blue + detail, 0, 255)


@triton.jit
def _looked_up(table: tl.tensor, red: tl.tensor, green: tl.tensor, blue: tl.tensor, grain: tl.constexpr) -> tl.tuple:
    """Between the eight nearest colours of a table `[3, red, green, blue]`, which has one for every `grain` levels."""
    side = 255 // grain + 1
    new_red = tl.zeros(red.shape, tl.float32)
    new_green, new_blue = new_red, new_red
    for corner in tl.static_range(8):
        i, share_i = _neighbour(red / grain, corner // 4, side)
        j, share_j = _neighbour(green / grain, corner // 2 % 2, side)
        k, share_k = _neighbour(blue / grain, corner % 2, side)
        r, g, b = _colour(table + (i * side + j) * side + k, side * side * side)
        share = share_i * share_j * share_k
        new_red, new_green, new_blue = new_red + share * r, new_green + share * g, new_blue + share * b
    return new_red, new_green, new_blue


@triton.jit
def _neighbour(position: tl.tensor, above: tl.constexpr, side: tl.tensor) -> tl.tuple:
    index = tl.minimum(position.to(tl.int32), side - 2) + above
    return index, 1 - tl.abs(position - index)


@triton.jit
def _colour(at: tl.tensor, plane: tl.tensor) -> tl.tuple:
    return tl.load(at).to(tl.float32), tl.load(at + plane).to(tl.float32), tl.load(at + 2 * plane).to(tl.float32)


@triton.jit
def _sum(lanes: tl.tensor) -> tl.tensor:
    return tl.sum(tl.sum(lanes, 1, keep_dims=True), 2, keep_dims=True)


@triton.jit
def _luma(red: tl.tensor, green: tl.tensor, blue: tl.tensor) -> tl.tensor:
    """JPEG's brightness."""
    return 0.299 * red + 0.587 * green + 0.114 * blue
