"""What is stored: agent files, and the run folder with its settings, metrics and checkpoints."""
