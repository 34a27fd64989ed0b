"""The only C: vector routines, built for each instruction set and precision.

Imports nothing of nbsgd. Start with routines.pxd, which describes each routine.
The kernels' formulas are in kernels.h, and SMO's scans in scans.h.
"""
