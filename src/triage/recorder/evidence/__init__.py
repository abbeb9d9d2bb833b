"""Stacks and states of running processes, taken from outside."""
