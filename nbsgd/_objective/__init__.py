"""All that depends on the loss. No loss's name is compared outside this folder.

Start with base.py.
"""
