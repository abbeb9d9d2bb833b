"""Bytes of any shape into heartbeats. Nothing here reads a file."""
