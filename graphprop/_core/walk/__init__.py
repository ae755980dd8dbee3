"""The one beam walk, the links that it follows, and everything that steers it."""
