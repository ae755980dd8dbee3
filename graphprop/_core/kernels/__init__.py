"""The SIMD kernels, one header a level, and the choice among them."""
