"""The array, and the vocabulary that it shares with the back ends."""
