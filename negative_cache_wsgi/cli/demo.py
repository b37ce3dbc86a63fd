"""`demo`."""

import click


@click.command()
def demo() -> None:
    """Crawl a slow Flask shop behind the cache, and show what happens."""
    try:
        from .demo_shop import run_demo
    except ModuleNotFoundError as error:
        if error.name != "flask":
            raise
        raise click.ClickException("The demo needs Flask: pip install Flask") from None
    run_demo(click.echo)
