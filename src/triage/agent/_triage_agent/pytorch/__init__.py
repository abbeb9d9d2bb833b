"""Logs torch's ops."""
