"""The one exact scan, and the bounds that spare it most distances."""
