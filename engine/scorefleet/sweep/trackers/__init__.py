"""Sends scores to TensorBoard, W&B and MLflow, each at its checkpoint's step. Only numbers and names leave."""
