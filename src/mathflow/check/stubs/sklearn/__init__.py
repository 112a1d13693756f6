"""scikit-learn's splitters, transformers and bundled sets."""
