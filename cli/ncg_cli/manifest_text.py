"""A bundle's manifest, laid out for a terminal."""

from collections.abc import Iterator

from ncg_cli.terminal import columns
from ncg_sdk.graph import Graph
from ncg_sdk.graph_views import summary
from ncg_sdk.manifest import Manifest
from ncg_sdk.text import percent


def describe(manifest: Manifest, graph: Graph) -> Iterator[str]:
    accuracy, skipped = manifest.accuracy, manifest.data.skipped
    variants = [
        f"{variant.precision} on CPUs, measured to cost {100 * max(variant.top1_loss, 0):.1f} points of top-1"
        for variant in manifest.encoder.variants
    ]
    rows = {
        "bundle": f"{manifest.id} (format {manifest.format_version})",
        "graph": summary(graph),
        "encoder": "; ".join([manifest.encoder.name, *variants]),
        "training": manifest.summary + (f" Unreadable and skipped: {skipped:,}." if skipped else ""),
        "recipe": f"{manifest.recipe.get('name')}, with {manifest.edge_weights.used} edge weights",
        "confidence": _confidence(manifest),
        "unfamiliar images": (
            f"flagged, by the looks of {manifest.familiar_labels:,} of {len(graph.labels):,} labels"
            if manifest.familiar_labels
            else "not flagged: there is no data to judge by"
        ),
        "held-out top-1": (
            f"{percent(accuracy.top1)} of {accuracy.images:,} images, by {accuracy.method}"
            if accuracy
            else "not measured: there were too few images to hold any out"
            if manifest.data.images
            else "not measured"
        ),
    }
    return columns([[name, value] for name, value in rows.items()], "<<")


def _confidence(manifest: Manifest) -> str:
    if later := manifest.recalibration:
        return f"calibrated after training, on {later.images:,} images (temperature {later.temperature:.2f})"
    return "calibrated on held-out images" if manifest.calibrated else "not calibrated; `ncg calibrate` does that"
