"""Measures pixring beside its peers and ceilings, and writes CSV files, tables and graphs."""
