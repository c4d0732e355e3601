"""Exports for services that track benchmarks. Each module has `render(*reports)`."""
