"""Writes access logs, and replays them through the command."""

import json
from datetime import datetime, timedelta, timezone

from click.testing import CliRunner

from negative_cache_wsgi.cli import main
from negative_cache_wsgi.request.crawlers import GOOGLEBOT

START = datetime(2026, 1, 1, tzinfo=timezone.utc)


def logged(minute, target="/hat", status=404, agent=GOOGLEBOT, method="GET", zone=0, user="-"):
    at = (START + timedelta(minutes=minute)).astimezone(timezone(timedelta(hours=zone)))
    request = f'"{method} {target} HTTP/1.1" {status} 512 "-" "{agent}"'
    return f"192.0.2.1 - {user} [{at:%d/%b/%Y:%H:%M:%S %z}] {request}"


def write_log(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path


def command(*arguments, **options):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, **options)


def json_of(*arguments, **options):
    result = command(*arguments, "--json", **options)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def error_of(*arguments):
    result = command(*arguments)
    assert result.exit_code != 0
    (line,) = result.output.splitlines()
    return line


def balances(result):
    return [(policy["saved"], policy["wrong"]) for policy in result["policies"]]
