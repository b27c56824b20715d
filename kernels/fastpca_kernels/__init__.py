"""The few kernels that touch the data: plain arrays in, plain arrays out.

`reference` holds the NumPy versions, which take any array and define the results.
`cpu` holds the Numba versions. Each call runs on the calling thread.
"""
