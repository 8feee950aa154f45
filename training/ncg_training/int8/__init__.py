"""A faster encoder for CPUs, which a bundle gets only where it has been measured to cost little."""

from ncg_training.int8.selection import Earned, earn_by_measurement, earned_beforehand

__all__ = ["Earned", "earn_by_measurement", "earned_beforehand"]
