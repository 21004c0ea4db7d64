"""What a script finds in place of NumPy's functions, generators and modules."""
