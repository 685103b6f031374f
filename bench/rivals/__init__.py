"""Adjoin beside Taichi, Quadrants, Warp and hand-written CUDA. See docs/performance.md."""
