"""Rearranging, padding and resizing arrays."""
