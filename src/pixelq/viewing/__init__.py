"""Seeing an agent: the window, videos, the report, and export."""
