"""Stands in for ONNX Runtime's transformers benchmark."""
