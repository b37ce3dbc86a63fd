"""Requests wait while SQLite is locked, so background work writes many rows in one statement."""

from sqlalchemy import Engine, event

ROUTE = {"prefix": "/", "negative_cache": True, "discover_targets": True}


def test_no_background_write_goes_row_by_row(make_site):
    site, row_by_row = make_site(dry_run=True, routes=[ROUTE], sitemaps=[]), []

    def note(connection, cursor, statement, values, context, executemany):
        if executemany:
            row_by_row.append(statement)

    event.listen(Engine, "before_cursor_execute", note)
    try:
        site.origin.answers_by(lambda environ: 200 if "cap" in environ["PATH_INFO"] else 404)
        for number in range(20):
            site.request(f"/hat-{number}")
            site.request(f"/cap-{number}")
        site.cache.close()
    finally:
        event.remove(Engine, "before_cursor_execute", note)

    assert row_by_row == []
    assert len(list(site.targets.all())) == 20
    assert site.cache.runtime.counters.totals().counts["origin_fetch.miss"] == 40
