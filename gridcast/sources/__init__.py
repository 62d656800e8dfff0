"""Public data: the catalog, the cache, downloads, and the months that each source holds."""
