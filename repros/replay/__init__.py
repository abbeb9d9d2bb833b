"""One grid_sample replay loop, and its back ends: ttnn, CUDA and a simulated device."""
