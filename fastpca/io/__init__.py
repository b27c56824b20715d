"""The model file, with its archive, schema and migrations; table files; netCDF files."""
