"""Bundled lessons."""
