"""A trial's processes: finding, sampling and ending them."""
