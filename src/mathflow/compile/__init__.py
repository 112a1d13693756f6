"""From what the checker saw to a typed graph, and the optimizer of that graph."""
