"""Other trainers, each given manyfit's data and starting weights.

A peer is prepare(workload, x, y, starts) -> run, where run() -> (epochs, training MSE) per start.
`prepare` is not timed, and skips the benchmark if the peer is not installed.
"""
