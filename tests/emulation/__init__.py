"""What stands in for a GPU in the tests: kernels on CPU threads, and a strict CuPy on NumPy."""
