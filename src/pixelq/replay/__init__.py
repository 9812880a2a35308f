"""Remembered play: each frame stored once, n-step returns, and priorities."""
