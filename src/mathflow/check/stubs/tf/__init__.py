"""The parts of TensorFlow that are no plain ops, and so have no rule."""
