"""Causal attribution for torch models."""
