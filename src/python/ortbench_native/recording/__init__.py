"""Captures an application's calls of ONNX Runtime, and reads them back."""
