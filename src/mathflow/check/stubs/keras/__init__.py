"""Keras: its objects, and what the user's classes inherit from it."""
