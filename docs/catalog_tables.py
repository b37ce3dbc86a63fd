"""Rewrites the tables that end metrics.rst from the catalog: python -m docs.catalog_tables"""

from pathlib import Path

from negative_cache_wsgi.metrics import catalog

PAGE = "docs/metrics.rst"
MARK = ".. The rest is written by: python -m docs.catalog_tables\n"


def _table(title, rows, underline="-"):
    """A definition list, since the meanings are too long for columns of text."""
    terms = "".join(f"``{name}``\n    {meaning}\n" for name, meaning in rows.items())
    return f"\n{title}\n{underline * len(title)}\n\n{terms}"


def _outcomes():
    """Those whose meanings begin alike stand under that beginning."""
    groups = {"Not stored": {}, "Not answered": {}, "Dry run": {}, "Others": {}}
    for name, meaning in catalog.OUTCOMES.items():
        group, _, rest = meaning.partition(": ")
        if group in groups:
            groups[group][name] = rest
        else:
            groups["Others"][name] = meaning
    heading = "\nOutcomes\n--------\n\nThese are the outcomes of ``negative_cache``.\n"
    return heading + "".join(_table(group, rows, "~") for group, rows in groups.items())


def _listed(values):
    return ", ".join(f"``{value}``" for value in values)


def tables():
    series = {
        ".".join([name, *(f"<{label}>" for label in declared.labels)]): declared.meaning
        + ("" if declared.kind == "counter" else f" A {declared.kind}.")
        for name, declared in catalog.SERIES.items()
    }
    labels = {
        "negative_audit <kind>": _listed(catalog.AUDIT_KINDS),
        "negative_audit <route>": "The words of the route's pattern, and a digest of it.",
        "gone_reopen <via>": _listed(catalog.EVIDENCE),
        "suppression <reason>": _listed(catalog.REASONS),
        "suppression <age>": f"Time since the last verdict: {_listed(catalog.AGES)}",
        "raw_cache <outcome>": _listed(catalog.RAW_OUTCOMES),
    }
    return (
        MARK
        + _table("Series", series)
        + _outcomes()
        + _table("Outcomes of negative_audit", catalog.AUDIT_OUTCOMES)
        + _table("Outcomes of gone_reopen", catalog.REOPEN_OUTCOMES)
        + _table("Other labels", labels)
    )


if __name__ == "__main__":
    page = Path(PAGE)
    page.write_text(page.read_text().partition(MARK)[0] + tables())
