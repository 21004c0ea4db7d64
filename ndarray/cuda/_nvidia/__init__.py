"""NVIDIA's libraries, each in its own terms."""
