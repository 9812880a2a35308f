"""The light networks as compiled loops for the CPU. The tests hold them to the PyTorch layers."""
