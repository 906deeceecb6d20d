"""A finished model over HTTP, on this machine or on Ray Serve."""
