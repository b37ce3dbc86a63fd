"""The files in examples/prometheus fit the catalog, and the alerts fire when they should."""

import json
import re
import shutil
import subprocess

import pytest

from negative_cache_wsgi.metrics import catalog

from ..support.servers import ROOT

FOLDER = ROOT / "examples" / "prometheus"
MAPPINGS = re.findall(
    r'- match: "(.*)"\n +name: (.*)\n(?: +labels: \{(.*)\})?',
    (FOLDER / "statsd_mapping.yml").read_text(),
)
STEPS = 2 * 24 * 12  # of five minutes


def exported(name):
    """The series that statsd_exporter makes of a name, by the one mapping that fits it."""
    (series,) = (
        metric + "{" + found.expand(labels.replace(": ", "=").replace("$", "\\")) + "}"
        for glob, metric, labels in MAPPINGS
        if (found := re.fullmatch(re.escape(glob).replace(r"\*", "([^.]+)"), f"prerender.{name}"))
    )
    return series


def test_every_series_is_mapped_with_all_its_labels():
    for name, series in catalog.SERIES.items():
        labels = [f"label-{number}" for number in range(len(series.labels))]
        mapped = exported(".".join([name, *labels]))
        assert all(label in mapped for label in labels)


def counter(*name, each=0, lately=None, for_steps=24):
    """It rises by `each` at every step, but by `lately` at the last ones."""
    early, lately = STEPS - for_steps, each if lately is None else lately
    values = f"0+{each}x{early} {each * early + lately}+{lately}x{for_steps - 1}"
    return {"series": exported(catalog.counter_name(*name)), "values": values}


def audits(outcome, **rise):
    return counter(catalog.AUDITS, "entry", outcome, "hats", **rise)


def outcome(name, **rise):
    return counter(catalog.CACHE, name, **rise)


SAVED = counter(catalog.FRESH_ANSWER, "googlebot", each=50)
MISSED = counter(catalog.BOT_MISS, "googlebot", each=50)
STORIES = [
    (None, [SAVED, audits("dead", each=1), audits("alive", lately=1, for_steps=8)]),
    ("WrongAnswers", [SAVED, audits("dead", each=1), audits("alive", lately=1)]),
    (None, [SAVED, outcome("recheck-live", lately=1)]),
    ("WrongAnswers", [SAVED, outcome("recheck-live", each=1)]),
    ("BreakerOpen", [SAVED, outcome("skipped-breaker", lately=9, for_steps=2)]),
    (None, [SAVED, outcome("guard-error", lately=9, for_steps=2)]),
    ("GuardShut", [SAVED, outcome("guard-error", lately=9)]),
    (None, [counter(catalog.FRESH_ANSWER, "googlebot", each=50, lately=25, for_steps=99)]),
    ("SavingCollapsed", [counter(catalog.FRESH_ANSWER, "bing", each=50, lately=1, for_steps=99)]),
    (None, []),  # a dry run
]


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not installed")
def test_each_alert_fires_in_its_story_alone(tmp_path):
    def story(alert, series):
        firing = [{"labels": f'{{alertname="NegativeCache{alert}"}}', "value": 1}] if alert else []
        asked = 'count by (alertname) (ALERTS{alertstate="firing"})'
        expected = {"expr": asked, "eval_time": f"{STEPS * 5}m", "exp_samples": firing}
        return {"interval": "5m", "input_series": [MISSED, *series], "promql_expr_test": [expected]}

    tests = {
        "rule_files": [str(FOLDER / "alerts.yml")],
        "evaluation_interval": "30m",
        "tests": [story(*each) for each in STORIES],
    }
    (tmp_path / "tests.yml").write_text(json.dumps(tests))

    ran = subprocess.run(
        ["promtool", "test", "rules", tmp_path / "tests.yml"], capture_output=True, text=True
    )

    assert ran.returncode == 0, ran.stdout + ran.stderr
