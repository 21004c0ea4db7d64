"""What the GPT-2 and Llama examples share: their files, their decoding loop and their command."""
