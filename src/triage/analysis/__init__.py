"""From trials to answers. No I/O here, and the clock is passed in."""
