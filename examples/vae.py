"""What does each latent of a beta-VAE's decoder do to the pixels of a digit?

python examples/vae.py [FOLDER]    # writes vae.png
"""

import sys
from pathlib import Path

import torch
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from torch import Tensor, nn

from ncg_training.attribution import average_causal_effect

CLASSES = STYLES = 10
SIDE = 8
BETA = 2
PIXEL_NOISE = 0.25


def two_layers(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, 128), nn.ReLU(), nn.Linear(128, outputs))


def trained_decoder(images: Tensor, classes: Tensor) -> tuple[nn.Module, Tensor]:
    """The decoder, and each image's latents: its class, one-hot, and then a draw of its style."""
    encoder = two_layers(SIDE**2 + CLASSES, 2 * STYLES)
    decoder = two_layers(CLASSES + STYLES, SIDE**2).append(nn.Sigmoid())

    def encode(batch: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_variance = encoder(torch.cat([images[batch], classes[batch]], 1)).chunk(2, 1)
        style = mean + (log_variance / 2).exp() * torch.randn_like(mean)
        divergence = (mean**2 + log_variance.exp() - log_variance - 1).sum(1) / 2
        return torch.cat([classes[batch], style], 1), divergence

    optimiser = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()], lr=0.003)
    for batch in torch.randint(len(images), [3000, 128]):
        latents, divergence = encode(batch)
        error = (decoder(latents) - images[batch]).square().sum(1) / (2 * PIXEL_NOISE**2)
        optimiser.zero_grad()
        (error + BETA * divergence).mean().backward()
        optimiser.step()
    return decoder, encode(torch.arange(len(images)))[0]


def draw(rows: dict[str, Tensor], path: Path) -> None:
    peak = float(max(maps.abs().max() for maps in rows.values()))
    figure = Figure(figsize=(9, 2.9), layout="constrained")
    grid = figure.subplots(len(rows), CLASSES, subplot_kw={"xticks": [], "yticks": []})
    for panels, (name, maps) in zip(grid, rows.items(), strict=True):
        panels[0].set_ylabel(name)
        for latent, (axes, pixels) in enumerate(zip(panels, maps, strict=True)):
            picture = axes.imshow(pixels.view(SIDE, SIDE), "RdBu_r", vmin=-peak, vmax=peak)
            grid[0, latent].set_title(str(latent))
    figure.colorbar(picture, ax=grid, label="causal effect")
    figure.savefig(path, dpi=90)


def main(folder: Path) -> None:
    torch.manual_seed(0)
    digits = load_digits()
    images = torch.tensor(digits.data / 16, dtype=torch.float32)
    classes = torch.eye(CLASSES)[digits.target]
    decoder, latents = trained_decoder(images, classes)

    attribution = average_causal_effect(decoder, latents)
    # A class latent is binary, so its last effect is E[pixel | do(1)] - E[pixel | do(0)].
    of_class, of_style = attribution.effects.split([CLASSES, STYLES])
    typical = classes.T @ images / classes.sum(0)[:, None] - images.mean(0)
    likeness = torch.cosine_similarity(of_class[:, -1, None], typical, dim=-1)
    matched = int((likeness.argmax(1) == torch.arange(CLASSES)).sum())
    print(f"{matched} of {CLASSES} class latents have an effect most like their own digit's departure from the mean.")
    print("Strength of each style latent:", *(f"{peak:.2f}" for peak in attribution.strengths[CLASSES:].amax(1)))

    folder.mkdir(parents=True, exist_ok=True)
    draw({"class on": of_class[:, -1], "style low": of_style[:, 0], "style high": of_style[:, -1]}, folder / "vae.png")


if __name__ == "__main__":
    main(Path(*sys.argv[1:2]))
