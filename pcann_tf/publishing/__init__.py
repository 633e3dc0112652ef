"""Cards, saved models and their way into a zoo."""
