"""One module for each family of procedures. Each defines `STUDIES`, a list of `Study`."""
