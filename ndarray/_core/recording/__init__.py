"""How a call becomes an instruction."""
