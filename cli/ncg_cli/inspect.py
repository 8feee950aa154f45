"""`ncg inspect`"""

import typer

from ncg_cli.options import DEFAULT_BUNDLE, BundleOption, JsonOption


def inspect(bundle: BundleOption = DEFAULT_BUNDLE, as_json: JsonOption = False) -> None:
    """Verify a bundle, and say what it holds."""
    import json

    import msgspec

    from ncg_cli.manifest_text import describe
    from ncg_cli.terminal import show
    from ncg_sdk.bundle import Bundle

    opened = Bundle.open(bundle)
    if as_json:
        typer.echo(json.dumps(msgspec.to_builtins(opened.manifest)))  # In ASCII, so no terminal obeys any of it.
    else:
        show(
            [
                f"{bundle}: all {len(opened.manifest.files)} files match the manifest",
                *describe(opened.manifest, opened.graph),
            ]
        )
