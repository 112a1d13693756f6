"""pandas, as far as it fixes the rank and the sizes of data."""
