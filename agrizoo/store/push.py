"""Uploading a model to the Hugging Face Hub."""

import json

from agrizoo.errors import WeightsError
from agrizoo.files import FilePath
from agrizoo.store.cards import ANY_FOLDER, weights_card
from agrizoo.store.folder import CARD, CONFIG, WEIGHTS, safe_path
from agrizoo.store.hub import PREFIX, Repository
from agrizoo.store.names import resolve


def push_to_hub(folder: FilePath, repo_id: str, *, private: bool = False) -> str:
    """Upload a model's config, weights and card, and return the name that loads exactly that commit.

    Args:
        folder: a saved folder, or the name of released weights.
        repo_id: `org/repo`, which is created if it is new, or `org/repo@branch`.
        private: create the repository as private. If it exists and is public, nothing is uploaded.
    """
    source, repository = resolve(folder), Repository.parse(repo_id)
    if source.folder is None:
        raise WeightsError(f"{source.name} is an architecture. Push a folder that `train` or `save_model` wrote.")
    weights, card = source.folder.read_weights(), safe_path(source.folder.path, CARD)
    text = card.read_bytes() if card.is_file() else weights_card(source.folder.spec).encode()
    # The user may have edited the card, so only the model name in its example is changed.
    text = text.replace(json.dumps(ANY_FOLDER).encode(), json.dumps(PREFIX + repository.id).encode())
    return PREFIX + repository.upload(
        {CONFIG: source.folder.spec.to_json().encode(), WEIGHTS: weights, CARD: text}, private
    )
