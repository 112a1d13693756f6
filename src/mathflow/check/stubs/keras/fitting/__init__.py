"""`compile`, `fit`, `evaluate` and `predict`: data against a model, and labels against its loss."""
