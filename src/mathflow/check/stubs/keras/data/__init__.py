"""Keras's bundled data sets, and its utilities that load and prepare data."""
