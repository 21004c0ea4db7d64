"""The devices, each behind `Backend`."""
