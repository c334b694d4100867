"""Helpers that the tests share, which make small videos, models and servers."""
