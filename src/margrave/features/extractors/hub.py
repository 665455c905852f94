"""The files of a pretrained model: in a folder, or on Hugging Face's hub.

Only JSON and safetensors files are fetched, so no model can bring code with it.
"""

import json
import os
from pathlib import Path
from typing import Any, NamedTuple, Self

_WEIGHTS, _INDEX = "model.safetensors", "model.safetensors.index.json"
_ENDINGS = (".txt", ".vec", ".bin", ".gz", ".bz2", ".xz", ".zip")  # of files, not of models
_TABLE_NAMES = ("word_embeddings", "embed_tokens", "tok_embeddings", "wte", "shared", "embedding")


class Pretrained(NamedTuple):
    name: str
    revision: str | None  # the commit, unless the name is a folder's

    @classmethod
    def named(cls, name: str, revision: str | None) -> Self:
        if os.path.isdir(name):
            return cls(name, None)
        is_path = name.count("/") > 1 or name.startswith((".", "/", "~")) or name.endswith(_ENDINGS)
        if is_path or os.path.exists(name):
            raise ValueError(f"{name} is no file or folder of a model, nor a Hugging Face name")
        return cls(name, cls(name, revision).file("tokenizer.json").parent.name)

    @classmethod
    def from_state(cls, state: list[Any]) -> Self:
        name, revision = state
        return cls(str(name), revision and str(revision))

    def file(self, name: str) -> Path:
        if self.revision is None and (os.path.isdir(self.name) or os.path.isabs(self.name)):
            if not (path := Path(self.name, name)).is_file():
                raise FileNotFoundError(f"the model in {self.name} has no {name}")
            return path
        from huggingface_hub import errors, hf_hub_download

        try:
            return Path(hf_hub_download(self.name, name, revision=self.revision))
        except (OSError, ValueError, errors.EntryNotFoundError) as error:
            reason = " ".join(str(error).split())
            raise FileNotFoundError(
                f"{self.name} is no local path, and its {name} cannot be fetched from Hugging "
                f"Face: {reason:.200}"
            ) from None

    def tokenizer(self) -> str:
        return self.file("tokenizer.json").read_text(encoding="utf-8")

    def input_table(self, n_pieces: int) -> Any:
        """Return the vector of each word piece."""
        import ml_dtypes  # noqa: F401 (gives NumPy bfloat16)
        from safetensors import SafetensorError, safe_open

        try:
            with safe_open(self._weights(), "np") as file:
                shapes = {key: file.get_slice(key).get_shape() for key in file.keys()}  # noqa: SIM118
                tall = [key for key, own in shapes.items() if len(own) == 2 and own[0] >= n_pieces]
                if key := _table_among(tall):
                    return file.get_tensor(key)[:n_pieces]
        except SafetensorError as error:
            raise ValueError(f"the weights of {self.name} are damaged: {error}") from None
        raise ValueError(f"{self.name} has no table with a vector for each word piece")

    def _weights(self) -> Path:
        """Return the file that holds the input table."""
        try:
            return self.file(_WEIGHTS)
        except FileNotFoundError as error:
            try:
                shards = json.loads(self.file(_INDEX).read_bytes())["weight_map"]
            except FileNotFoundError:
                raise error from None
        return self.file(Path(shards.get(_table_among(list(shards)), _WEIGHTS)).name)


def _table_among(keys: list[str]) -> str | None:
    return next((key for name in _TABLE_NAMES for key in keys if name in key), None)


def piece_tokenizer(text: str) -> Any:
    """Return the tokeniser that some JSON describes, which then cuts off and pads nothing."""
    from tokenizers import Tokenizer

    try:
        tokenizer = Tokenizer.from_str(text)
    except Exception as error:  # it has no class of its own
        raise ValueError(f"its tokeniser of word pieces cannot be read: {error}") from None
    tokenizer.no_padding()
    tokenizer.no_truncation()
    tokenizer.encode_special_tokens = True  # so that "[SEP]" in a text is text
    return tokenizer


def pieces_of(tokenizer: Any, words: list[str]) -> tuple[list[int], list[int]]:
    """Return the pieces of all words, and the index of each one's word."""
    # Byte-level models spell the space before a word into its first piece.
    found = tokenizer.encode(
        [" " + w for w in words], is_pretokenized=True, add_special_tokens=False
    )
    return found.ids, found.word_ids
