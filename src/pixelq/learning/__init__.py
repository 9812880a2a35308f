"""Networks, targets and losses, exploration, and the update."""
