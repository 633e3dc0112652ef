"""Recipes, the one trainer, and the runs that it leaves on disk."""
