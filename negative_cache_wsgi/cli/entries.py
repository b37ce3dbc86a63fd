"""`explain`, `purge` and `invalidate`."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timezone

import click

from ..errors import StoreError
from ..support.redaction import printable
from .loading import Source, pass_source
from .output import json_option, print_json
from .url_lists import urls_to_purge


@click.command()
@click.argument("url")
@click.option(
    "--user-agent",
    default="googlebot",
    show_default=True,
    help="Who asks: a crawler's name, such as bingbot, or a whole User-Agent.",
)
@json_option
@pass_source
def explain(source: Source, url: str, user_agent: str, as_json: bool) -> None:
    """Say what a crawler would get for URL, and why."""
    cache = source.load_with_store()
    found = cache.explain(url, user_agent)
    if found["outcome"] == "read-failed":
        raise click.ClickException(found["reason"])
    if as_json:
        print_json(found)
        return
    who = f" for {found['crawler']} on {found['device']}" if found["crawler"] else ""
    click.echo(f"{found['url']}: answered by {found['answered_by']} ({found['outcome']}){who}")
    for sentence in (found["reason"], *found["alarms"]):
        click.echo(sentence)
    if found["age_ms"] is not None and found["fresh_ms"] is not None:
        age, fresh = found["age_ms"] // 1000, found["fresh_ms"] // 1000
        click.echo(f"Entry: {found['status']}, confirmed {age:,} s ago, fresh for {fresh:,} s.")
    for each in found["answered"]:
        crawlers = ", ".join(each["crawlers"]).replace("*", "any other crawler")
        click.echo(f"Answered on {each['device']} at {each['url']} ({each['outcome']}): {crawlers}")
    for label, ms in (
        ("Dead since", found["dead_since"]),
        ("Last confirmed dead", found["confirmed_at"]),
        ("Last seen alive, listed or purged", found["found_at"]),
    ):
        if ms:
            click.echo(f"{label}: {datetime.fromtimestamp(ms // 1000, timezone.utc)}")


@click.command()
@click.argument("urls", nargs=-1, required=True)
@json_option
@pass_source
def purge(source: Source, urls: tuple[str, ...], as_json: bool) -> None:
    """Drop the entries of URLS, for every device. With -, read them from standard input."""
    wanted = urls_to_purge(urls)
    cache = source.load_with_store()
    outcomes: dict[str, list[str]] = {"purged": [], "not_stored": []}
    for url in wanted:
        with _telling_of_loss(source, f"The purge of {printable(url)}, and of any URL after it,"):
            found = cache.purge(url)
        outcomes["purged" if found else "not_stored"].append(url)
        if not as_json:
            click.echo(
                f"{'Purged' if found else 'Purged, but nothing was stored for'} {printable(url)}"
            )
    if as_json:
        print_json(outcomes)
    elif not wanted:
        click.echo("The list is empty, so nothing was purged.")
    elif not outcomes["purged"]:
        click.echo("Entries are under the host in X-Forwarded-Host, or else the one in Host.")


@click.command()
@click.option("--prefix", metavar="PATH", help="Only the pages under a path, such as /products/.")
@json_option
@pass_source
def invalidate(source: Source, prefix: str | None, as_json: bool) -> None:
    """Refuse every entry that was confirmed before now."""
    cache = source.load_with_store()
    with _telling_of_loss(source, "The invalidation"):
        cache.invalidate(prefix)
    if as_json:
        print_json({"invalidated": True})
    else:
        click.echo(f"Invalidated every entry{'' if prefix is None else f' under {prefix}'}.")


@contextmanager
def _telling_of_loss(source: Source, work: str) -> Iterator[None]:
    try:
        yield
    except StoreError as error:
        # Even a database that keeps it may be one that no worker reads.
        has_database = source.load().runtime.database.is_writable()
        fate = "may be lost" if has_database else "is lost, with no database here to keep it"
        cause = str(error).rstrip(".")
        raise StoreError(f"{cause}. {work} {fate}. Run this again.") from error
