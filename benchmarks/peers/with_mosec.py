"""The stock model behind mosec: python with_mosec.py PEER PORT"""

import os
import sys

import mosec
import msgspec
from peer import HOST, READY, Peer
from stock_model import Answer, Classifier, Transform

from ncg_sdk.arrays import Pixels

DECODER_BATCH = 4  # Fewer trips to the front end than one at a time, during each of which a decoder idles.


class Stage(mosec.Worker):
    def deserialize(self, data: bytes) -> bytes:
        return data

    def serialize(self, data: Answer) -> bytes:
        return msgspec.json.encode(data)


class Decode(Stage):
    def __init__(self) -> None:
        self.transform = Transform(Peer.from_argv())
        print(READY, flush=True)

    def forward(self, data: list[bytes]) -> list[Pixels]:
        return self.transform(data)


class Classify(Stage):
    def __init__(self) -> None:
        peer = Peer.from_argv()
        self.transform, self.classifier = list if peer.decoders else Transform(peer), Classifier(peer)

    def forward(self, data: list) -> list[Answer]:
        return self.classifier(self.transform(data))


def serve(peer: Peer, port: int) -> None:
    os.environ.update(
        MOSEC_ADDRESS=HOST,
        MOSEC_PORT=str(port),
        MOSEC_LOG_LEVEL="warning",
        MOSEC_TIMEOUT="600000",  # By default it gives up on a request after 3 s, and queues only 1,024.
        MOSEC_CAPACITY="65536",
    )
    server = mosec.Server()
    if peer.decoders:
        server.append_worker(Decode, peer.decoders, DECODER_BATCH, max_wait_time=1)
    server.append_worker(Classify, peer.workers, peer.batch, max_wait_time=peer.wait_ms)
    server.run()


if __name__ == "__main__":
    serve(Peer.from_argv(), int(sys.argv[2]))
