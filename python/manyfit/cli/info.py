"""manyfit info"""

import click


@click.command()
def info() -> None:
    """Name the backend, instruction set and threads that training would use."""
    from manyfit import __version__, backends
    from manyfit.training.scheduler import count_threads

    backend = backends.load().name
    click.echo(f"manyfit {__version__}")
    click.echo(f"backend: {backend}")
    click.echo(f"instruction set: {backend.partition('-')[2] or 'compiled for this CPU'}")
    click.echo(f"usable instruction sets: {', '.join(backends.instruction_sets()) or 'none built'}")
    click.echo(f"threads: {count_threads(None)}")
