"""The files that the tools which we replace wrote."""
