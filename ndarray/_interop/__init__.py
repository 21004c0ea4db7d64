"""The protocols through which other libraries use our arrays."""
