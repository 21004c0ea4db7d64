"""Reads and writes GPT-2 as Hugging Face lays it out. A checkpoint is such a model too."""

import dataclasses
import json
import os
from pathlib import Path
from typing import Any

import safetensors.numpy
from tokenizers import Tokenizer

import ndarray as nd

from ..language.files import CONFIG, END, TOKENIZER, WEIGHTS, description, load_weights, reading
from ..language.files import load_tokenizer as load_tokenizer
from ..language.files import locate as locate
from .model import Arrays, Config

VERSION = 1  # of a checkpoint
# What a config.json may vary, and this model does not.
ARCHITECTURE = {
    "model_type": "gpt2",
    "activation_function": "gelu_new",
    "scale_attn_weights": True,
    "scale_attn_by_inverse_layer_idx": False,
    "tie_word_embeddings": True,
}


def load_model(folder: Path) -> tuple[Config, Arrays]:
    """The sizes and the float32 weights."""
    with description(folder, "GPT-2", ARCHITECTURE) as given:
        config = Config(
            **{f.name: given.get(f.name, f.default) for f in dataclasses.fields(Config)}
        )
    weights = load_weights(folder, config.shapes(), "transformer.")
    return config, {name: x.astype("float32", copy=False) for name, x in weights.items()}


def _replace(path: Path, data: bytes) -> None:
    """Whatever stops this, `path` has either its old contents or all of the new."""
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def save_description(folder: Path, config: Config, tokenizer: Tokenizer) -> None:
    """The files that training never changes."""
    end = tokenizer.token_to_id(END)
    described = (
        ARCHITECTURE | dataclasses.asdict(config) | {"bos_token_id": end, "eos_token_id": end}
    )
    folder.mkdir(parents=True, exist_ok=True)
    _replace(folder / CONFIG, json.dumps(described, indent=2).encode())
    _replace(folder / TOKENIZER, tokenizer.to_str().encode())


def save_checkpoint(folder: Path, weights: Arrays, optimizer: Arrays, run: dict[str, Any]) -> None:
    """All that changes goes into one file, so that its parts are always of the same step."""
    arrays = {f"transformer.{name}": x for name, x in weights.items()}
    arrays |= {f"optimizer.{name}": x for name, x in optimizer.items()}
    metadata = {"format": "pt", "checkpoint_version": str(VERSION), "run": json.dumps(run)}
    hosts = {name: nd.ascontiguousarray(x).to_numpy() for name, x in arrays.items()}
    _replace(folder / WEIGHTS, safetensors.numpy.save(hosts, metadata))


def load_progress(folder: Path) -> tuple[Arrays, dict[str, Any]]:
    """What a checkpoint has beyond the model: the optimizer's arrays, and the run's record."""
    with reading(folder / WEIGHTS) as path, safetensors.safe_open(path, "numpy") as file:
        metadata = file.metadata() or {}
        if "checkpoint_version" not in metadata:
            raise ValueError("it is a model and no checkpoint; give it as --model to train it")
        if (version := metadata["checkpoint_version"]) != str(VERSION):
            raise ValueError(f"it is a checkpoint of version {version}, and this reads {VERSION}")
        keys = [key for key in file.offset_keys() if key.startswith("optimizer.")]
        arrays = {key.removeprefix("optimizer."): nd.asarray(file.get_tensor(key)) for key in keys}
        return arrays, json.loads(metadata["run"])
