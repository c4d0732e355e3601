"""Stands in for Paddle-Lite's benchmark.sh."""
