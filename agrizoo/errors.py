"""The errors that a user can fix. Each message says what failed, why, and how to fix it."""

from collections.abc import Iterable
from difflib import get_close_matches

MAKE_ROOM = "Make room in the temporary folder, or name another in TMPDIR."


class AgrizooError(Exception):
    """The base class. The command line prints these errors without a traceback."""


class UsageError(AgrizooError, ValueError):
    """An argument is invalid, or contradicts another."""


class UnknownModelError(AgrizooError, LookupError):
    """A name is not an architecture, released weights or a model folder."""


class WeightsError(AgrizooError):
    """Weights are missing, damaged or untrained, or do not fit their network."""


class HubError(WeightsError):
    """A Hub repository cannot be reached, read or written."""


class ConversionError(AgrizooError):
    """OpenVINO or ONNX cannot run a network, or its results would differ from torch's."""


class ImageError(AgrizooError):
    """An image cannot be read, or does not suit the model."""


class UnlikeTrainingDataError(ImageError):
    """An image is unlike the model's training images, so its result could be confidently wrong."""


class DatasetError(AgrizooError):
    """A labelled dataset cannot be used as it is."""


class NoLabelsError(DatasetError):
    """A dataset has images, but no labels."""


class OutputError(AgrizooError):
    """A result cannot be written, or writing it would overwrite something."""


class TrainingError(AgrizooError):
    """A training run failed, and no model was saved."""


def first_line(message: object) -> str:
    """Return the first line of a library's error, to quote in one of ours."""
    return str(message).strip().partition("\n")[0]


def suggest(word: str, known: Iterable[str]) -> str:
    """Return a sentence that suggests the closest known word, or lists all of them if none is close."""
    choices = sorted(known)
    nearest = get_close_matches(word, choices, n=1, cutoff=0.5)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(choices) or 'none'}."


def require_choice(what: str, value: object, choices: Iterable[object]) -> None:
    """Raise a UsageError unless `value` is one of `choices`."""
    known = list(choices)
    if value not in known:
        raise UsageError(f"Unknown {what} '{value}'. {suggest(str(value), map(str, known))}")
