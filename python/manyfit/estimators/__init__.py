"""The scikit-learn face: parameters in, `model_` out."""
