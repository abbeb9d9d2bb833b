"""One trial, from its command line to its verdict."""
