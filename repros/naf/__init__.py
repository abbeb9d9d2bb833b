"""Neighbourhood attention sampled at sparse points: an oracle, samplers, and their check and benchmark."""
