"""torch and Triton kernels over packed tokens."""
