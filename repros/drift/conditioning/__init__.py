"""The timestep conditioning of a diffusion transformer, in seven stages."""
