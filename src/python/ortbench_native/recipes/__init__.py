"""Makes optimised models, by calling ONNX Runtime's own tools in a worker."""
