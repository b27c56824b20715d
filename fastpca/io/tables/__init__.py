"""Reads tables from text, workbook, Parquet and NumPy files, and writes result tables."""
