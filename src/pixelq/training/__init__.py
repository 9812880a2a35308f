"""The one training loop, what surrounds it, and evaluation."""
