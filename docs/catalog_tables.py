"""Rewrites the tables that end metrics.rst from the catalog: python -m docs.catalog_tables"""

from pathlib import Path

from negative_cache_wsgi.metrics import catalog

PAGE = "docs/metrics.rst"
MARK = ".. The rest is written by: python -m docs.catalog_tables\n"


def _table(title, heading, rows):
    lines = [f"\n{title}\n{'-' * len(title)}\n\n.. list-table::\n   :header-rows: 1\n"]
    lines.append(f"   * - {heading}\n     - Meaning")
    lines += [f"   * - ``{name}``\n     - {meaning}" for name, meaning in rows.items()]
    return "\n".join(lines) + "\n"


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
        + _table("Series", "Name", series)
        + _table("Outcomes of negative_cache", "Outcome", catalog.OUTCOMES)
        + _table("Outcomes of negative_audit", "Outcome", catalog.AUDIT_OUTCOMES)
        + _table("Outcomes of gone_reopen", "Outcome", catalog.REOPEN_OUTCOMES)
        + _table("Other labels", "Label", labels)
    )


if __name__ == "__main__":
    page = Path(PAGE)
    page.write_text(page.read_text().partition(MARK)[0] + tables())
