"""`torch.hub` entry points, one for each architecture in the registry."""

dependencies = ["torch", "numpy", "safetensors", "msgspec"]


def _add_entry_points() -> None:
    """Define the entry points. The imports are local, because torch.hub lists every public callable here."""
    from agrizoo.registry import list_models
    from agrizoo.weights.create import hub_entry

    globals().update({name: hub_entry(name) for name in list_models()})


_add_entry_points()
