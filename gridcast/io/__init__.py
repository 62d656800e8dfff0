"""Catalog, downloads, readers, units and writers."""
