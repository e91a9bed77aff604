"""Ways to spend trainings, as generators of jobs."""
