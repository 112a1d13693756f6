"""The decorator at work. Only this package imports TensorFlow, and only once a model is used."""
