"""The dual solver: KKT conditions, SMO, Newton steps, Gram matrices, screening.

May import simd, base and kernel. Start with kkt.pyx, which states the problem,
then active_set.pyx and smo.pyx. gram.pxd says what they need of a kernel matrix.
"""
