"""Classes, clusters and several groups (Jolliffe, Sections 9.1, 9.2 and 13.5)."""
