"""The procedures on a GPU. Each takes the launcher, a `Dense` for each array, and its options."""
