"""Continues a text with GPT-2."""

from pathlib import Path

from ..language import command
from . import files
from .model import GPT2


def load(folder: Path, dtype: str) -> command.Writer:
    model, tokenizer = GPT2(*files.load_model(folder), dtype), files.load_tokenizer(folder)
    end = tokenizer.encode(files.END).ids
    ends = [tokenizer.token_to_id(files.END)]
    return command.Writer(model.generate, tokenizer, model.config.n_positions, end, ends)


def main(arguments: list[str] | None = None) -> None:
    command.run(load, command.parse(arguments, "gpt2", "openai-community/gpt2"))


if __name__ == "__main__":
    main()
