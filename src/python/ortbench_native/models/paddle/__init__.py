"""Paddle inference models, converted to ONNX in an environment of their own."""
