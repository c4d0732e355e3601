"""Stands in for onnx-cpp-benchmark."""
