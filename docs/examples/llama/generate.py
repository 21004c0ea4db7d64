"""Continues a text with a Llama-style model."""

from pathlib import Path

from ..language import command, files
from .model import ARCHITECTURE, Config, Llama


def load_model(folder: Path, dtype: str = "float32") -> Llama:
    with files.description(folder, "Llama", ARCHITECTURE) as given:
        config = Config.of(given)
    return Llama(config, files.load_weights(folder, config.shapes(), "model."), dtype)


def load(folder: Path, dtype: str) -> command.Writer:
    def tokens(name: str) -> list[int]:
        """config.json has one token, a list of them or none."""
        value = given.get(name)
        return [value] if isinstance(value, int) else list(value or [])

    with files.description(folder, "Llama", ARCHITECTURE) as given:
        start, ends = tokens("bos_token_id"), tokens("eos_token_id")
    model, tokenizer = load_model(folder, dtype), files.load_tokenizer(folder)
    positions = model.config.max_position_embeddings
    return command.Writer(model.generate, tokenizer, positions, start, ends)


def main(arguments: list[str] | None = None) -> None:
    command.run(load, command.parse(arguments, "llama", "HuggingFaceTB/SmolLM2-135M"))


if __name__ == "__main__":
    main()
