"""Completion marks and hashes on a CUDA card. Nothing here waits for the card while the script runs."""
