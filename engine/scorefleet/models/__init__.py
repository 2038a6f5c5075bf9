"""Model files, checkpoint loaders, the device, and what models make of texts."""
