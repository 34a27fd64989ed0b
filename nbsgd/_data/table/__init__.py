"""From a user's table to a matrix of finite features.

Start with columns.py. sources.py takes the cells out of their library, reading.py says
what they mean, and encoding.py gives each column its encoders.
"""
