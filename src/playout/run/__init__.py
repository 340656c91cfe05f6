"""Cutting a run into chunks and playing them, in order, on any number of workers."""
