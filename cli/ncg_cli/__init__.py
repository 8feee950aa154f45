"""The `ncg` command."""
