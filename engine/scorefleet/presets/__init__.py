"""Papers' protocols: a YAML file each, the text cleaning that they name, and data set preparation."""
