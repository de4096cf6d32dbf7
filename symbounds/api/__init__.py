"""The Python interface. `symbounds` itself exports its public names."""
