"""The arithmetic of scorefleet: arrays in, arrays out."""
