"""The peers' model in eager torch: channels-last, in inference mode, normalising on its own device."""

from collections.abc import Callable

import torch
from peer import Peer
from torch import Tensor, nn

from ncg_sdk.arrays import Floats, Pixels
from ncg_sdk.manifest import EncoderInfo, Manifest
from ncg_training.backbones import load_backbone, split_name

DTYPES = {"torch fp32": torch.float32, "torch bf16": torch.bfloat16, "torch fp16": torch.float16}
TIMM_TWINS = {"ViT-B-32-quickgelu": "vit_base_patch32_clip_quickgelu_224"}

# cuDNN plans anew for each batch size, so a GPU's batches are padded to a few sizes that are planned beforehand.
GPU_BATCH_STEP = 16


class TorchModel:
    def __init__(self, peer: Peer, manifest: Manifest, head: Floats) -> None:
        torch.set_num_threads(peer.threads)
        self._device, self._dtype = peer.device, DTYPES[peer.engine]
        self._step = GPU_BATCH_STEP if peer.device == "cuda" else 1
        self._head = torch.from_numpy(head).to(self._device)
        self._encode: Callable[[Tensor], Tensor]
        if peer.random_weights:
            network = self._encode = untrained(manifest.encoder)
            mean = std = torch.tensor(127.5)
        else:
            backbone = load_backbone(manifest.encoder.name)
            network, self._encode, mean, std = backbone.model, backbone.features, backbone.mean, backbone.std
        network.eval().to(self._device, self._dtype, memory_format=torch.channels_last)
        self._mean, self._std = mean.to(self._device), std.to(self._device)
        if self._step > 1:
            size = manifest.preprocessing.size
            for count in range(1, peer.batch + 1, self._step):
                self.features(torch.zeros(count, size, size, 3, dtype=torch.uint8).numpy())

    @torch.inference_mode()
    def features(self, pixels: Pixels) -> Tensor:
        batch = torch.from_numpy(pixels).to(self._device)
        if missing := -len(batch) % self._step:
            batch = torch.cat([batch, batch.new_zeros(missing, *batch.shape[1:])])
        normalised = (batch.permute(0, 3, 1, 2) - self._mean) / self._std
        return self._encode(normalised.to(self._dtype, memory_format=torch.channels_last))[: len(pixels)].float()

    @torch.inference_mode()
    def __call__(self, pixels: Pixels, top: int) -> tuple[Tensor, Tensor]:
        # Untrained features can overflow fp16, and JSON has no NaN.
        return (self.features(pixels) @ self._head).nan_to_num().softmax(1).topk(top)


def untrained(encoder: EncoderInfo) -> nn.Module:
    import timm

    architecture, _ = split_name(encoder.name)
    if architecture in TIMM_TWINS:  # Its classifier stands for CLIP's projection.
        return timm.create_model(TIMM_TWINS[architecture], pretrained=False, num_classes=encoder.width)
    return timm.create_model(architecture, pretrained=False, num_classes=0)
