from mistakes import fine

__all__ = ["fine"]
