from manyfit.cli import run

run()
