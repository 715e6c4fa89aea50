"""The models that are measured, and their exports."""
