"""Lesson text and theme."""
