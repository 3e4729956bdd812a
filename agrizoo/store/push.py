"""`push_to_hub`."""

import json

from agrizoo.errors import WeightsError
from agrizoo.files import FilePath
from agrizoo.store.cards import ANY_FOLDER, weights_card
from agrizoo.store.folder import CARD, CONFIG, WEIGHTS, own_file
from agrizoo.store.hub import PREFIX, Repository
from agrizoo.store.names import resolve


def push_to_hub(folder: FilePath, repo_id: str, *, private: bool = False) -> str:
    """Upload a model's three files, and no others, and return the name that loads that very commit.

    Args:
        folder: a saved folder, or the name of released weights.
        repo_id: `org/repo`, which is created if it is new, or `org/repo@branch`.
        private: create it as a private repository, and refuse one that is public.
    """
    source, repository = resolve(folder), Repository.parse(repo_id)
    if source.folder is None:
        raise WeightsError(f"{source.name} is an architecture. Push a folder that `train` or `save_model` wrote.")
    weights, card = source.folder.read_weights(), own_file(source.folder.path, CARD)
    text = card.read_bytes() if card.is_file() else weights_card(source.folder.spec).encode()
    # The card may have been edited, so it is kept. Only its example learns the new name.
    text = text.replace(json.dumps(ANY_FOLDER).encode(), json.dumps(PREFIX + repository.id).encode())
    return PREFIX + repository.upload(
        {CONFIG: source.folder.spec.to_json().encode(), WEIGHTS: weights, CARD: text}, private
    )
