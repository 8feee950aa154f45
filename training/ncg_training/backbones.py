"""Pretrained image models from timm and open_clip, behind one interface."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import torch
from torch import Tensor, nn

from ncg_sdk.errors import EncoderError, NcgError, first_line
from ncg_sdk.images import Preprocessing

SHORT_NAMES = {
    "resnet50": "resnet50.tv_in1k",
    "clip-b32": "ViT-B-32-quickgelu:openai",
    "siglip-b16": "ViT-B-16-SigLIP:webli",
    "clip-l14": "ViT-L-14-quickgelu:openai",
    "clip-h14": "ViT-H-14:laion2b_s32b_b79k",
}


class Backbone(nn.Module, ABC):
    """A frozen encoder from uint8 pixels `[N, H, W, 3]` to features `[N, width]`."""

    preprocessing: Preprocessing
    mean: Tensor
    std: Tensor

    def __init__(self, model: Any, preprocessing: Preprocessing, config: dict[str, Any]) -> None:
        super().__init__()
        self.model = model.requires_grad_(False)
        self.preprocessing = preprocessing
        self.register_buffer("mean", 255 * torch.tensor(config["mean"]).view(-1, 1, 1))
        self.register_buffer("std", 255 * torch.tensor(config["std"]).view(-1, 1, 1))
        self.eval()

    def forward(self, image: Tensor) -> Tensor:
        return self.features((image.permute(0, 3, 1, 2).float() - self.mean) / self.std)

    @abstractmethod
    def features(self, normalised: Tensor) -> Tensor: ...


class TimmBackbone(Backbone):
    def __init__(self, architecture: str, checkpoint: str) -> None:
        import timm
        from timm.data.config import resolve_model_data_config

        if checkpoint:
            # Features end before the classifier, so a checkpoint's may be of any size, or absent.
            model: Any = timm.create_model(architecture)
            state, own = timm.models.load_state_dict(checkpoint), model.state_dict()
            heads = model.pretrained_cfg["classifier"]
            prefixes = tuple(f"{head}." for head in ([heads] if isinstance(heads, str) else heads))
            if any(key not in state or state[key].shape != own[key].shape for key in own if key.startswith(prefixes)):
                model.reset_classifier(0)
                state = {key: value for key, value in state.items() if not key.startswith(prefixes)}
            model.load_state_dict(state)
        else:
            model = timm.create_model(architecture, pretrained=True)
        config = resolve_model_data_config(model)
        mode: Any = "squash" if config["crop_mode"] == "squash" else "crop"
        preprocessing = Preprocessing(
            config["input_size"][-1], mode, min(config["crop_pct"], 1.0), config["interpolation"]
        )
        super().__init__(model, preprocessing, config)

    def features(self, normalised: Tensor) -> Tensor:
        pooled: Tensor = self.model.forward_head(self.model.forward_features(normalised), pre_logits=True)
        return pooled

    def classifier(self) -> tuple[list[str], Tensor, Tensor] | None:
        """The checkpoint's own ImageNet classifier, if it has one: wnids, weight and bias."""
        from timm.data.imagenet_info import ImageNetInfo, infer_imagenet_subset

        head, subset = self.model.get_classifier(), infer_imagenet_subset(self.model)
        if subset is None or not isinstance(head, nn.Linear | nn.Conv2d):
            return None
        bias = torch.zeros(len(head.weight)) if head.bias is None else head.bias
        return list(ImageNetInfo(subset).label_names()), head.weight.flatten(1), bias


class ClipBackbone(Backbone):
    def __init__(self, architecture: str, weights: str) -> None:
        import open_clip

        # open_clip only warns when the activation does not match the weights, and loses three points.
        quick_gelu = open_clip.get_pretrained_cfg(architecture, weights).get("quick_gelu", False)
        model = open_clip.create_model(
            architecture, weights or None, force_quick_gelu=quick_gelu, require_pretrained=True
        )
        config = open_clip.get_model_preprocess_cfg(model)
        size = config["size"] if isinstance(config["size"], int) else config["size"][0]
        mode: Any = "squash" if config["resize_mode"] == "squash" else "crop"
        super().__init__(model, Preprocessing(size, mode, 1.0, config["interpolation"]), config)
        self.architecture = architecture

    def features(self, normalised: Tensor) -> Tensor:
        embedding: Tensor = self.model.encode_image(normalised, normalize=True)
        return embedding

    def embed(self, texts: Sequence[str]) -> Tensor:
        """Unit vectors, `[texts, width]`."""
        with _loading(f"the tokenizer of {self.architecture}"):
            tokens = _tokenizer(self.architecture)(list(texts))
        return torch.cat([self._embed_tokens(batch) for batch in tokens.split(64)])

    @property
    def logit_scale(self) -> float:
        return float(self.model.logit_scale.exp())

    def _embed_tokens(self, tokens: Tensor) -> Tensor:
        model = self.model
        if getattr(model, "attn_mask", None) is None or getattr(model, "text_pool_type", None) != "argmax":
            return cast(Tensor, model.encode_text(tokens, normalize=True))
        # A causal model never looks past the end of a text, and the padding is most of its work.
        length = int(tokens.argmax(1).max()) + 1
        short = {
            "positional_embedding": model.positional_embedding[:length],
            "attn_mask": model.attn_mask[:length, :length],
        }
        return cast(Tensor, torch.func.functional_call(model, short, kwargs={"text": tokens[:, :length]})[1])


def split_name(name: str) -> tuple[str, str]:
    """The architecture, and after the colon its weights: a pretrained tag, a file or nothing."""
    full = SHORT_NAMES.get(name.lower(), name).removeprefix("timm/").removeprefix("timm:").removeprefix("open_clip:")
    if full.startswith(("hf-hub:", "local-dir:")):
        return full, ""
    if Path(full, "open_clip_config.json").is_file() or Path(full, "config.json").is_file():
        return f"local-dir:{full}", ""
    architecture, _, weights = full.partition(":")
    return architecture, weights


def local_files(name: str) -> list[Path]:
    """The files on this machine that an encoder's name points to."""
    architecture, weights = split_name(name)
    if architecture.startswith("local-dir:"):
        return sorted(path for path in Path(architecture.removeprefix("local-dir:")).glob("*") if path.is_file())
    return [Path(weights)] if Path(weights).is_file() else []


def load_backbone(name: str) -> Backbone:
    import timm

    architecture, weights = split_name(name)
    with _loading(f"the encoder {name}"):
        if timm.is_model(architecture) and ":" not in architecture:
            return TimmBackbone(architecture, weights)
        if _is_open_clip(architecture):
            _check_open_clip_weights(architecture, weights)
            return ClipBackbone(architecture, weights)
        if ":" in architecture:
            return TimmBackbone(architecture, weights)
    raise EncoderError(
        f"There is no encoder {name!r}. Use one of {', '.join(SHORT_NAMES)}, a timm name (resnet18.a1_in1k), "
        "an open_clip name and tag (ViT-B-16:openai), or ARCHITECTURE:FILE."
    )


def _tokenizer(architecture: str) -> Any:
    import open_clip

    text = (open_clip.get_model_config(architecture) or {}).get("text_cfg", {})
    if not text.get("hf_tokenizer_name", "").startswith("timm/"):
        return open_clip.get_tokenizer(architecture)
    from transformers import PretrainedConfig

    # These repositories have no config.json, and behind a mirror the search for one is an error.
    return open_clip.get_tokenizer(architecture, config=PretrainedConfig())


def _is_open_clip(architecture: str) -> bool:
    import huggingface_hub
    import open_clip

    source, _, location = architecture.partition(":")
    if source == "hf-hub":
        return huggingface_hub.file_exists(location, "open_clip_config.json")
    if source == "local-dir":
        return Path(location, "open_clip_config.json").is_file()
    return architecture in open_clip.list_models()


def _check_open_clip_weights(architecture: str, weights: str) -> None:
    import open_clip

    tags = open_clip.list_pretrained_tags_by_model(architecture)
    if ":" not in architecture and weights not in tags and not Path(weights).is_file():
        raise EncoderError(f"Name the weights as {architecture}:TAG or {architecture}:FILE. Tags: {', '.join(tags)}.")


@contextmanager
def _loading(what: str) -> Iterator[None]:
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)  # It logs every retry.
    try:
        yield
    except NcgError, ModuleNotFoundError:
        raise
    except Exception as error:  # The hub clients and checkpoint readers share no error type.
        raise EncoderError(
            f"Cannot download or load {what}: {first_line(error)}. Check the name, and the connection to "
            "huggingface.co or that the file fits the architecture. A local checkpoint is ARCHITECTURE:FILE."
        ) from error
