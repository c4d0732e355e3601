"""Stands in for the MLAS convolution benchmark, under Google Benchmark itself."""
