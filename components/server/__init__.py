"""Server infrastructure: background jobs, their scheduler, caches, and the store that processes share."""
