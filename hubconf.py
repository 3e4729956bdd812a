"""`torch.hub` entry points, one for each architecture in the registry."""

dependencies = ["torch", "numpy", "safetensors", "msgspec"]


def _add_entry_points() -> None:
    from agrizoo.registry import list_models
    from agrizoo.weights.factories import hub_entry

    globals().update({name: hub_entry(name) for name in list_models()})


# torch.hub imports this file before it checks `dependencies`, and takes every public callable for an entry point.
_add_entry_points()
