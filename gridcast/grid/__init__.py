"""Cells, chunks, regridding and zones."""
