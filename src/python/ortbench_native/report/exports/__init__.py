"""Figures in the formats of services that track them. Each file has `render(*reports)`."""
