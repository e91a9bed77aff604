"""Reading files, and nothing else."""
