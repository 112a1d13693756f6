"""The rules. Each module here is one family, and is found and loaded by its presence."""
