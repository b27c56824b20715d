"""fastpca beside its peers, on any data. The benchmarks use the same code."""
