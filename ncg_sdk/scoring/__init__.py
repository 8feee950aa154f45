"""Scoring many images into a file."""
