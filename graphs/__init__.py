"""Ready graphs, installed as `ncg_sdk.ready_graphs`."""
