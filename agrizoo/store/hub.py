"""The Hugging Face Hub, which is the only connection that agrizoo opens. Only specs, tensors and cards are sent."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from agrizoo.errors import HubError, first_line

PREFIX = "hf-hub:"


@dataclass(frozen=True)
class Repository:
    """A model repository on the Hub, optionally at a branch, tag or commit."""

    id: str
    revision: str | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse `org/repo` or `org/repo@revision`."""
        repo_id, _, revision = text.removeprefix(PREFIX).partition("@")
        return cls(repo_id, revision or None)

    def download(self, file: str, max_bytes: int, force: bool = False) -> Path:
        """Return the path of a file in the Hub's cache, downloading it if it is missing or `force` is true.

        A cached file at a full commit hash needs no request.
        """
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        with self._as_hub_error(file):
            # Even for a cached file, hf_hub_download may make a request to build its user agent.
            pinned = not force and re.fullmatch("[0-9a-f]{40}", self.revision or "")
            if pinned and isinstance(cached := try_to_load_from_cache(self.id, file, revision=self.revision), str):
                return Path(cached)
            size = self._remote_size(file)
            if size is None and force:
                raise HubError(f"{PREFIX}{self.id}: the cached {file} is damaged. Go online once to download it again.")
            if (size or 0) > max_bytes:
                raise HubError(f"{PREFIX}{self.id}: its {file} is larger than the limit of {max_bytes // 10**6:,} MB.")
            options: dict[str, Any] = {
                "revision": self.revision,
                "local_files_only": size is None,
                "force_download": force,
            }
            return Path(hf_hub_download(self.id, file, library_name="agrizoo", **options))

    def _remote_size(self, file: str) -> int | None:
        """Return the size of a file, or None if the Hub does not answer.

        It asks once. Offline, hf_hub_download would retry and log warnings for over twenty seconds.
        """
        from huggingface_hub import constants, errors, get_hf_file_metadata, hf_hub_url

        url = hf_hub_url(self.id, file, revision=self.revision)
        timeout = min(constants.HF_HUB_ETAG_TIMEOUT, 3600)  # The HTTP client overflows on a timeout of years.
        try:
            return get_hf_file_metadata(url, timeout=timeout, library_name="agrizoo").size or 0
        except Exception as error:
            return 0 if isinstance(error, errors.HfHubHTTPError) else None

    def upload(self, files: Mapping[str, bytes], private: bool) -> str:
        """Create the repository if it is new, write the files in one commit, and return `org/repo@commit`."""
        from huggingface_hub import CommitOperationAdd, HfApi

        api = HfApi(library_name="agrizoo")
        with self._as_hub_error(""):
            repo_id = api.create_repo(self.id, private=private or None, exist_ok=True).repo_id
            if private and not api.model_info(repo_id).private:
                raise HubError(f"{repo_id} exists and is public, so nothing was sent. Choose another name.")
            operations = [CommitOperationAdd(name, contents) for name, contents in files.items()]
            commit = api.create_commit(repo_id, operations, commit_message="Add the model", revision=self.revision)
        return f"{repo_id}@{commit.oid}"

    @contextmanager
    def _as_hub_error(self, file: str) -> Iterator[None]:
        """Turn any error of the Hub client into a HubError that gives the cause and the fix."""
        from huggingface_hub import errors

        login = "log in with `hf auth login`"
        try:
            yield
        except HubError:
            raise
        except Exception as error:  # A broken connection raises the errors of whichever HTTP library the client has.
            match error:
                case errors.HFValidationError():
                    problem = "this is not a repository's name. Write it as org/repo."
                case errors.GatedRepoError():
                    problem = f"the repository is gated. Ask for access on its page on the Hub, then {login}."
                case errors.RepositoryNotFoundError():
                    problem = f"there is no such repository. Check the name, or {login} if it is private."
                case errors.RevisionNotFoundError():
                    problem = f"it has no revision '{self.revision}'. Give a branch, a tag or a commit."
                case errors.LocalEntryNotFoundError():
                    problem = f"the Hub cannot be reached, and {file} is not cached. Go online once to download it."
                case errors.EntryNotFoundError():
                    problem = f"it has no {file}. Give a repository that `agrizoo push` wrote."
                case errors.HfHubHTTPError() if error.response.status_code in (401, 403):
                    problem = f"the Hub refused access. Get a token with access to it, and {login}."
                case _:
                    cause = first_line(error).rstrip(".") or type(error).__name__
                    problem = f"the transfer failed ({cause}). Check the connection and the disk, and try again."
            raise HubError(f"{PREFIX}{self.id}: {problem}") from error
