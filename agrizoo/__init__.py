"""A model zoo for precision agriculture. Public names are imported on first use, so `import agrizoo` loads no torch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from agrizoo.errors import AgrizooError as AgrizooError
from agrizoo.version import __version__ as __version__

if TYPE_CHECKING:
    from agrizoo.bench.suite import benchmark as benchmark
    from agrizoo.comparison.models import compare as compare
    from agrizoo.evaluation.scoring import evaluate as evaluate
    from agrizoo.exporting.exports import export as export
    from agrizoo.fields.counting import count_plants as count_plants
    from agrizoo.fields.growth import measure_growth as measure_growth
    from agrizoo.fields.heights import measure_heights as measure_heights
    from agrizoo.fields.prescription import prescribe as prescribe
    from agrizoo.fields.rows import find_rows as find_rows
    from agrizoo.fields.trials import lay_out_plots as lay_out_plots
    from agrizoo.inference.batch import predict as predict
    from agrizoo.inference.predictor import Predictor as Predictor
    from agrizoo.papers.protocols import reproduce as reproduce
    from agrizoo.registry import list_models as list_models
    from agrizoo.spec import ModelSpec as ModelSpec
    from agrizoo.store.push import push_to_hub as push_to_hub
    from agrizoo.training.own_loop import create_dataset as create_dataset
    from agrizoo.training.own_loop import create_transform as create_transform
    from agrizoo.training.run import cross_validate as cross_validate
    from agrizoo.training.run import train as train
    from agrizoo.weights.create import create_model as create_model
    from agrizoo.weights.register import register_model as register_model
    from agrizoo.weights.save import save_model as save_model

_MODULE_OF = {
    "ModelSpec": "spec",
    "Predictor": "inference.predictor",
    "benchmark": "bench.suite",
    "compare": "comparison.models",
    "count_plants": "fields.counting",
    "create_dataset": "training.own_loop",
    "create_model": "weights.create",
    "create_transform": "training.own_loop",
    "cross_validate": "training.run",
    "evaluate": "evaluation.scoring",
    "export": "exporting.exports",
    "find_rows": "fields.rows",
    "lay_out_plots": "fields.trials",
    "list_models": "registry",
    "measure_growth": "fields.growth",
    "measure_heights": "fields.heights",
    "predict": "inference.batch",
    "prescribe": "fields.prescription",
    "push_to_hub": "store.push",
    "register_model": "weights.register",
    "reproduce": "papers.protocols",
    "save_model": "weights.save",
    "train": "training.run",
}
__all__ = ["AgrizooError", *_MODULE_OF]


def __getattr__(name: str) -> Any:
    if name in _MODULE_OF:
        return getattr(import_module(f"agrizoo.{_MODULE_OF[name]}"), name)
    if name in import_module("agrizoo.registry").list_models():
        return import_module("agrizoo.weights.create").factory(name)
    raise AttributeError(f"module 'agrizoo' has no attribute '{name}'")


def __dir__() -> list[str]:
    return [*__all__, *import_module("agrizoo.registry").list_models(), "__version__"]
