"""One batched interface over the built-in games, Gymnasium and Atari, and their preprocessing."""
