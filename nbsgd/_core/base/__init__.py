"""Memory, the user's rows, the thread pool, and scans of the input.

May import simd. Start with rows.pyx, through which every loop reads X.
"""
