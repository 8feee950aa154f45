"""Measuring a bundle on labelled images, through the reasoner and the policies that the SDK runs."""

from ncg_training.evaluation.folders import evaluate
from ncg_training.evaluation.measuring import measure
from ncg_training.evaluation.report import Report

__all__ = ["Report", "evaluate", "measure"]
