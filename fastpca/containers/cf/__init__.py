"""What the CF conventions and the netCDF user guide say about a field."""
