"""Kernel values: packed rows, dense panels, sparse postings and products.

May import simd and base. Start with kernels.pyx, then panel.pyx.
"""
