"""`ncg`, with an encoder that a test can hold still or break, so that no test depends on timing.

The first call of the encoder to find `$GATE/shut` waits until it has gone. Any call fails while `$GATE/broken` exists.
"""

import os
from pathlib import Path

from ncg_cli.main import main
from ncg_sdk.onnx_runtime import OnnxEncoder
from ncg_sdk.service import handlers
from servers import wait_until

gate, encode = Path(os.environ["GATE"]), OnnxEncoder.__call__


def gated(self, pixels):
    self.streams = 1  # Set during warm-up, so that the server has one worker however many cores there are.
    if (gate / "shut").exists() and not (gate / "reached").exists():
        (gate / "reached").touch()
        wait_until(lambda: not (gate / "shut").exists())
    if (gate / "broken").exists():
        raise RuntimeError("The encoder is broken.")
    return encode(self, pixels)


OnnxEncoder.__call__ = gated
handlers._TRANSFER_SECONDS = float(os.environ.get("TRANSFER_SECONDS", handlers._TRANSFER_SECONDS))
main()
