"""Source text and its syntax. Nothing here evaluates anything."""
