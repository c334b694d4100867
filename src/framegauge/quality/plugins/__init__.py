"""Support for custom metrics: loading a user's class, identifying its code, and checking what it returns."""
