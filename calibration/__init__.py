"""Simulations of the coverage of intervals, the size of tests and the accuracy of rules."""
