"""The typed program that expansion produces. It knows nothing of how it is printed or run."""
