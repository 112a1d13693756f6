"""Rules for einops, which is read from its calls alone and never imported."""
