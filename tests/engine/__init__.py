"""A package, so that the cluster ends with this folder's tests."""
