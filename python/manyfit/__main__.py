from manyfit.cli import main

main(prog_name="manyfit")
