"""The stock model behind LitServe: python with_litserve.py PEER PORT"""

import io
import sys
from typing import Annotated

import litserve
from fastapi import Depends, Request
from peer import HOST, Peer
from stock_model import Answer, Classifier, Transform

from ncg_sdk.arrays import Pixels


async def raw_body(request: Request) -> io.BytesIO:
    """No base64 and no multipart. Not plain bytes either: LitServe formats each request for its debug log."""
    return io.BytesIO(await request.body())


class Api(litserve.LitAPI):
    def setup(self, device: str) -> None:
        peer = Peer.from_argv()
        self.transform, self.classifier = Transform(peer), Classifier(peer)

    def decode_request(self, request: Annotated[io.BytesIO, Depends(raw_body)]) -> bytes:
        return request.getvalue()

    def batch(self, inputs: list[bytes]) -> list[Pixels]:
        return self.transform(inputs)

    def predict(self, x: list[Pixels]) -> list[Answer]:
        return self.classifier(x)


def serve(peer: Peer, port: int) -> None:
    api = Api(max_batch_size=peer.batch, batch_timeout=peer.wait_ms / 1000, api_path="/inference")
    # `fast_queue` is its documented switch for ZMQ. In 0.2.19 it is accepted and changes nothing.
    server = litserve.LitServer(
        api, accelerator=peer.device, devices=1, workers_per_device=peer.workers, timeout=False, fast_queue=True
    )
    server.run(HOST, port, peer.api_servers, log_level="warning", generate_client_file=False, access_log=False)


if __name__ == "__main__":
    serve(Peer.from_argv(), int(sys.argv[2]))
