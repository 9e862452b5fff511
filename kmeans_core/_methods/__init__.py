"""The ways to cluster. Each drives an engine."""
