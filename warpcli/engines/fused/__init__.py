"""The fused engine: C++ loops that find each position and interpolate it in one pass, on the CPU."""
