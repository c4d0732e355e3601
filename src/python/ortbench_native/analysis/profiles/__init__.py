"""From ONNX Runtime's trace to where the time goes."""
