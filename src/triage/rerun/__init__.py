"""Runs a bundle's plan on this machine."""
