"""Questions about data or a fitted model: screening, baselines, effects, best settings."""
