"""From a user's table to a matrix of finite features.

Start with columns.py. sources.py takes the cells out of their library, inference.py
decides what they mean, reading.py applies that, and encoding.py gives each
column its encoders.
"""
