"""Works out how to call a decoder from its graphs and configuration files."""
