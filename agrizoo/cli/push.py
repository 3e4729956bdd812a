"""`agrizoo push`."""

from typing import Annotated

from typer import Argument, Option

from agrizoo.cli.reporting import Report


def command(
    folder: Annotated[str, Argument(help="A model folder.")],
    repo_id: Annotated[str, Argument(help="The repository, as org/repo. It is created if it is new.")],
    private: Annotated[bool, Option("--private", help="Keep it private. The Hub's default is public.")] = False,
) -> Report:
    """Upload a model to the Hugging Face Hub. Log in first, with `hf auth login`."""
    from agrizoo.store.push import push_to_hub

    name = push_to_hub(folder, repo_id, private=private)
    return Report({"model": name}, f"Pushed. Load it as {name}")
