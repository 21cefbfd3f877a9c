"""What is kept on disk: the cache, runs and bundles."""
