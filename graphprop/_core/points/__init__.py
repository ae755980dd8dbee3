"""Points in memory, and the exact distances between them."""
