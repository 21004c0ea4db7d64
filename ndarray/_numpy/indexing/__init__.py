"""Reading and writing through index arrays and masks."""
