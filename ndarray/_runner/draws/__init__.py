"""NumPy's own random numbers for a script, of which the large draws are made on the device."""
