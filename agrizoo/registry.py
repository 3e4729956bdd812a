"""The architectures and their released weights. It holds import strings, so that listing imports no torch."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

from agrizoo.errors import UnknownModelError, require_choice, suggest
from agrizoo.spec import TASKS


@dataclass(frozen=True)
class Architecture:
    name: str
    task: str
    network: str
    """Its class, as `module:name` under `agrizoo.models`."""
    paper: str
    notes: tuple[str, ...] = ()
    """For its card: where it differs from the paper or from the authors' code."""
    tags: tuple[str, ...] = ()
    """Released weights, the default first."""

    @property
    def title(self) -> str:
        return self.network.rpartition(":")[2]

    @property
    def released(self) -> list[str]:
        return [f"{self.name}.{tag}" for tag in self.tags]


_ANY_SIZE = "It takes any number of bands and any size. The authors' code takes three bands and multiples of 8."
_EXTRA_UNITS = "Units beyond the default `depths` repeat the block's last dilation, since no others are published."

ARCHITECTURES = (
    Architecture(
        "lmffnet",
        "segmentation",
        "segmentation.lmffnet:LMFFNet",
        "Shi et al., IEEE Transactions on Neural Networks and Learning Systems, 2022",
        notes=(_ANY_SIZE, _EXTRA_UNITS, "It has no dropout by default. The copy in Ulku's repository has."),
    ),
    Architecture(
        "reslmffnet",
        "segmentation",
        "segmentation.reslmffnet:ResLMFFNet",
        "Ulku, Journal of Real-Time Image Processing 21:101, 2024, doi 10.1007/s11554-024-01474-0",
        notes=(
            _ANY_SIZE,
            _EXTRA_UNITS,
            "Its kernels are 3x3, as in the paper. `kernel_size=5` gives the larger network of the released code.",
            "It returns logits. The released code ends in a sigmoid.",
            "SEM-B units end in a 1x1 convolution, and fusions normalise before theirs. This follows the code; "
            "the paper's text omits both.",
        ),
        tags=("canopy",),
    ),
)


def _key(name: str) -> str:
    return name.strip().lower().replace("-", "").replace("_", "")


def list_models(pattern: str = "*", task: str | None = None, pretrained: bool = False) -> list[str]:
    """The names of the architectures or, with `pretrained`, of the released weights, that match a wildcard."""
    if task is not None:
        require_choice("task", task, TASKS)
    return sorted(
        name
        for arch in ARCHITECTURES
        if task in (None, arch.task)
        for name in (arch.released if pretrained else [arch.name])
        if fnmatchcase(_key(name), _key(pattern)) or fnmatchcase(_key(arch.name), _key(pattern))
    )


def find(name: str) -> tuple[Architecture, str | None]:
    """The architecture that `arch` or `arch.tag` names, and the full name of the weights if it names any."""
    for arch in ARCHITECTURES:
        for known in (arch.name, *arch.released):
            if _key(known) == _key(name):
                return arch, None if known == arch.name else known
    raise UnknownModelError(
        f"Unknown model '{name}'. {suggest(name.lower(), list_models() + list_models(pretrained=True))}"
    )
