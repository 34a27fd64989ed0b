"""Budgeted SGD: the step, maintenance, the rank-2 inverse, losses and gradients.

May import simd, base and kernel. Start with step.pyx.
"""
