"""A pretrained model's files, from a folder or the Hugging Face hub. None of its code is run.

transformers takes a file that it could not fetch for one that the model lacks, and makes up a
default. Here a file is absent only if the hub has said so.
"""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from raysst.core.errors import InputError

_TOKENIZER_FILES = (
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.jinja",
)


class ModelFiles:
    """`advice` ends the message for a model that cannot be loaded."""

    def __init__(self, name: str, revision: str | None, advice: str) -> None:
        self.name, self._advice, self.is_local = name, advice, os.path.isdir(name)
        self.folder, self.revision = Path(name), revision
        self._listed: set[str] | None = None
        if not self.is_local:
            import huggingface_hub as hub
            from huggingface_hub.utils.tqdm import disable_progress_bars

            with self.loading():
                config = hub.hf_hub_download(name, "config.json", revision=revision)
            self.folder = Path(config).parent
            self.revision = commit = self.folder.name
            with suppress(OSError, hub.errors.CachedRepoTreeNotFoundError):
                # This also stores the list of files, which later answers for an offline hub.
                with disable_progress_bars():
                    hub.snapshot_download(name, revision=commit, allow_patterns="config.json")
                self._listed = {
                    file.path for file in hub.get_cached_repo_tree(name, revision=commit)
                }
        self._source = {"revision": self.revision, "trust_remote_code": False}

    @cached_property
    def config(self) -> Any:
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        with self.loading():
            # A config may name a kernel on the hub as its implementation.
            built_in = {"attn_implementation": None, "experts_implementation": None}
            return transformers.AutoConfig.from_pretrained(self.name, **self._source, **built_in)

    @contextmanager
    def loading(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except (OSError, ValueError, RuntimeError, SafetensorError) as error:
            reason = str(error).strip().partition("\n")[0]
            raise InputError(
                f'Cannot load the model "{self.name}": {reason}\n{self._advice}'
            ) from error

    def find(self, path: str, leads: bool = False) -> Path | None:
        """The file, or None if the model has none of that name.

        An offline cache may hold no record of what was absent. Loaders fetch files in groups, so
        there only the file that `leads` its group is in doubt.
        """
        if (self.folder / path).is_file():
            return self.folder / path
        if self.is_local or (self._listed is not None and path not in self._listed):
            return None
        import huggingface_hub as hub

        if hub.try_to_load_from_cache(self.name, path, revision=self.revision):
            return None  # it holds the hub's "not found"
        if self._listed is None and hub.is_offline_mode() and not leads:
            return None
        try:
            return Path(hub.hf_hub_download(self.name, path, revision=self.revision))
        except hub.errors.RemoteEntryNotFoundError:
            return None
        except OSError as error:
            raise InputError(
                f'Cannot get {path} of "{self.name}": the hub is offline, busy or out of reach, '
                "and the cache has no answer. Try again when the hub answers, or give --model a "
                "folder that holds the whole model."
            ) from error

    def need(self, path: str) -> Path:
        if (found := self.find(path)) is None:
            raise InputError(f'"{self.name}" lacks its {path}. Copy or download the whole model.')
        return found

    def json(self, path: str) -> Any:
        """The file's content, or an empty dict if there is no such file."""
        found = self.find(path)
        with self.loading():
            return json.loads(found.read_text("utf-8")) if found else {}

    def tokenizer(self) -> Any:
        from transformers import AutoTokenizer

        for path in _TOKENIZER_FILES:
            self.find(path)
        with self.loading():
            tokenizer = AutoTokenizer.from_pretrained(self.name, config=self.config, **self._source)
        # With no vocabulary on disk, transformers makes one in which every word is unknown.
        parts = set(tokenizer.vocab_files_names.values()) - set(_TOKENIZER_FILES)
        if tokenizer.is_fast and not (parts and all((self.folder / p).is_file() for p in parts)):
            self.need("tokenizer.json")
        return tokenizer

    def network(self, kind: Any, **options: Any) -> tuple[Any, list[str]]:
        """The model as a `kind`, and the names of the weights that its checkpoint lacks."""
        import torch

        options |= {"config": self.config, "use_kernels": False, "output_loading_info": True}
        with self.loading(), torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)  # for those weights
            network, found = kind.from_pretrained(self.name, **self._source, **options)
        return network, sorted(found["missing_keys"])

    def require_whole(self, missing: list[str]) -> None:
        if missing:
            raise InputError(
                f'"{self.name}" lacks {len(missing):,} of its weights, such as {missing[0]}, which '
                "would be drawn at random. Give --model a whole checkpoint."
            )
