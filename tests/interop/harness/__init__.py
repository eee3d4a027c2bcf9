"""Starts Mesh and the outside programs that the tests put on either side of it."""
