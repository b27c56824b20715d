"""The public methods: statistics on top of the solvers, one method a file."""
