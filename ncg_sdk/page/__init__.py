"""The page that `ncg ui` serves on loopback."""

from ncg_sdk.page.server import PageServer

__all__ = ["PageServer"]
