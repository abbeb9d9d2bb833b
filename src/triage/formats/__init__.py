"""Pure parsers and the types they give."""
