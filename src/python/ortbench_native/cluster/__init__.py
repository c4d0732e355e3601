"""Spreads cases over an existing Dask cluster."""
