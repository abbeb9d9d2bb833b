"""The recorder's workers: starting them here or through Slurm, and hearing from them."""
