"""Reads models as Hugging Face lays them out."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import huggingface_hub
import ml_dtypes  # noqa: F401 (it lets safetensors read bfloat16)
import safetensors
from tokenizers import ByteLevelBPETokenizer, Tokenizer

import ndarray as nd

CONFIG, TOKENIZER, WEIGHTS = "config.json", "tokenizer.json", "model.safetensors"
END = "<|endoftext|>"  # the token between texts, in a vocab.json


@contextlib.contextmanager
def reading(path: Path) -> Iterator[Path]:
    """Names the file in any error. The libraries' own are often a bare `Exception`."""
    try:
        yield path
    except MemoryError:
        raise
    except Exception as error:
        raise ValueError(f"cannot read {path}: {error}") from error


def locate(model: str) -> Path:
    """A folder, or the cached download of a model on Hugging Face."""
    if Path(model).is_dir():
        return Path(model)
    wanted = [CONFIG, TOKENIZER, "vocab.json", "merges.txt", "model*.safetensors"]
    try:
        return Path(huggingface_hub.snapshot_download(model, allow_patterns=wanted))
    except (OSError, ValueError) as error:
        raise ValueError(
            f"{model} is no folder, and Hugging Face did not give it: {error}"
        ) from None


def load_tokenizer(folder: Path) -> Tokenizer:
    if (folder / "vocab.json").exists() and not (folder / TOKENIZER).exists():
        with reading(folder / "vocab.json") as path:
            older = ByteLevelBPETokenizer(str(path), str(folder / "merges.txt"))
            older.add_special_tokens([END])
            return Tokenizer.from_str(older.to_str())
    with reading(folder / TOKENIZER) as path:
        tokenizer = Tokenizer.from_file(str(path))
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer


@contextlib.contextmanager
def description(folder: Path, family: str, architecture: dict[str, Any]) -> Iterator[Any]:
    """What config.json holds. It may leave out entries of `architecture`, but not vary them."""
    with reading(folder / CONFIG) as path:
        given = json.loads(path.read_bytes())
        for name, value in architecture.items():
            if given.get(name, value) != value:
                raise ValueError(f"its {name} is {given[name]!r}, and {family}'s is {value!r}")
        yield given


def load_weights(
    folder: Path, shapes: dict[str, tuple[int, ...]], prefix: str
) -> dict[str, nd.NDArray]:
    """The weights with these names and shapes. In the files, a name may have the `prefix`."""
    found, whole = {}, folder / WEIGHTS
    for path in [whole] if whole.exists() else sorted(folder.glob("model-*.safetensors")):
        with reading(path), safetensors.safe_open(path, "numpy") as file:
            for key in file.offset_keys():
                if (name := key.removeprefix(prefix)) in shapes:
                    found[name] = nd.asarray(file.get_tensor(key))
    for name, shape in shapes.items():
        if name not in found:
            raise ValueError(f"{folder} has no {WEIGHTS} with the weight {name}")
        if found[name].shape != shape:
            raise ValueError(f"{name} in {folder} is {found[name].shape}; {CONFIG} implies {shape}")
    return {name: found[name] for name in shapes}
