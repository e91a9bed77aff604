"""A fitted model as a value. Nothing here imports scikit-learn."""
