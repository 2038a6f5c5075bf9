"""Numba kernels over UTF-8 bytes and token ids."""
