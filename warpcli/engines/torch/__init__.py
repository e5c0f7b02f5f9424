"""The torch engine, which runs the same code on CUDA and on the CPU."""
