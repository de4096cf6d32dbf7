"""The search for adapted norms."""
