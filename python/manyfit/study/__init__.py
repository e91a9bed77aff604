"""Questions about data, about a Model, or about any estimator."""
