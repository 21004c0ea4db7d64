"""The language models of docs/examples, beside PyTorch and transformers."""
