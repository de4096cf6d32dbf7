"""Mutation tests of the trusted code. See CONTRIBUTING.md."""
