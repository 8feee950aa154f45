"""The Neural Causal Graph in torch. Inference runs its ONNX export, so the equation is written only here.

Inside, the concept axis comes first (`[concepts, N, ...]`), which makes a level one contiguous block.
"""

from ncg_training.network.propagation import Propagation
from ncg_training.network.proposers import DenseProposer, LabelProposer
from ncg_training.network.readout import Readout
from ncg_training.network.reasoner import Reasoner

__all__ = ["DenseProposer", "LabelProposer", "Propagation", "Readout", "Reasoner"]
