"""What the neural metrics share: model files, word pieces, the device, and checkpoint loaders."""
