"""Images that stand in for the user's, which must not go into a bundle and may not exist."""

import numpy as np
from PIL import Image, ImageDraw

from ncg_sdk.arrays import Pixels
from ncg_sdk.images import Preprocessing, decode

_COLLAGES = 36


def blotches(size: int) -> Pixels:
    """Noise at several scales, as a photo has."""
    rng = np.random.default_rng(0)
    noises = [Image.fromarray(rng.integers(0, 256, (cells, cells, 3), np.uint8)) for cells in (3, 7, 17, 41, 97)]
    layers = [np.asarray(noise.resize((size, size)), np.float32) - 128 for noise in noises]
    return np.array((128 + np.sum(layers, axis=0) / 2).clip(0, 255), np.uint8)


def varied_images(size: int) -> list[Pixels]:
    """The three photos that come with our dependencies, sharp and blurred, and drawings for what those lack."""
    small = [photo for sharp_and_not in zip(_photos(size), _photos(size // 3), strict=True) for photo in sharp_and_not]
    return [np.asarray(photo.resize((size, size))) for photo in small] + [_dead_leaves(size, seed) for seed in range(8)]


def collages(size: int) -> list[Pixels]:
    """Those photos' textures at every scale and angle, and in other colours. Every third is blurred."""
    photos, rng = _photos(2 * size), np.random.default_rng(0)
    made = [_collage(photos, size, rng) for _ in range(_COLLAGES)]
    made[::3] = [collage.reduce(2).resize((size, size)) for collage in made[::3]]
    return list(map(np.asarray, made))


def _photos(side: int) -> list[Image.Image]:
    from matplotlib.cbook import get_sample_data  # Both are slow to import, and seldom needed.
    from sklearn.datasets import load_sample_images

    files = [*load_sample_images().filenames, str(get_sample_data("grace_hopper.jpg", asfileobj=False))]
    return [Image.fromarray(decode(file, Preprocessing(side, "squash"))) for file in files]


def _collage(photos: list[Image.Image], size: int, rng: np.random.Generator) -> Image.Image:
    def scrap() -> Image.Image:
        photo, side = photos[rng.integers(len(photos))], 2 * size * 0.3 ** rng.random()
        left, top = rng.uniform(0, 2 * size - side, 2)
        colours = photo.resize((size, size), box=(left, top, left + side, top + side)).split()
        return Image.merge("RGB", [colours[band] for band in rng.permutation(3)])

    collage = scrap()
    for _ in range(6):
        centre, reach = rng.uniform(0, size, 2), rng.uniform(0.1, 0.4, 2) * size
        ImageDraw.Draw(shape := Image.new("L", collage.size)).ellipse([*(centre - reach), *(centre + reach)], 255)
        (piece := scrap()).putalpha(shape)
        piece = piece.rotate(rng.uniform(0, 360), Image.Resampling.BICUBIC)
        collage.paste(piece, mask=piece)
    return collage


def _dead_leaves(size: int, seed: int) -> Pixels:
    """Shapes of every size that hide each other, which gives a photo's edges and flat areas."""
    rng, side = np.random.default_rng(seed), 2 * size
    palette = rng.uniform(0, 255, (6, 3)) * rng.uniform(0.3, 1) + rng.uniform(0, 60)
    image = Image.new("RGB", (side, side), tuple(palette[0].clip(0, 255).astype(int)))
    canvas = ImageDraw.Draw(image)
    for radius in side / 200 / np.sort(rng.uniform(0.1, 1, int(10 ** rng.uniform(1, 3)))) ** 2:
        centre, reach = rng.uniform(0, side, 2), radius * rng.uniform(0.3, 1.5, 2)
        colour = (rng.choice(palette) + rng.normal(0, 30)).clip(0, 255).astype(int)
        draw = canvas.ellipse if rng.random() < 0.5 else canvas.rectangle
        draw([*(centre - reach), *(centre + reach)], tuple(colour))
    return np.asarray(image.resize((size, size)))
