"""Jobs become batches; the scheduler, a checkpoint and executors run them."""
