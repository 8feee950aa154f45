"""The paper's experiments, rerun on any dataset."""

from ncg_training.paper.experiments import reproduce
from ncg_training.paper.report import Results, markdown

__all__ = ["Results", "markdown", "reproduce"]
