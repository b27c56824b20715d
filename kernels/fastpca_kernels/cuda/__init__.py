"""CUDA kernels, launched through CuPy on the current stream.

`dense` and `sparse` have the results of `fastpca_kernels.reference`, and return them.
Importing this package alone does not import CuPy.
"""
