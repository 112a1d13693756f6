"""What einops has besides the functions with rules: `parse_shape`, and its Keras layers."""
