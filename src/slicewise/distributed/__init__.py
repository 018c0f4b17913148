"""Rows beyond memory: Dask collections, memory-mapped arrays and folders of files.

The algorithms are those of the layers below. Here they get a sample to plan on, and passes that
add their summaries over the chunks.
"""
