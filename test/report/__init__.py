"""Measures pixring beside its peers and ceilings, and writes CSV files, tables and graphs."""

import os

# NumPy and OpenCV would each start a thread on every core, and those spin for a while.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
