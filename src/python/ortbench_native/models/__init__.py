"""Finding models, reading their graphs, and choosing their inputs."""
