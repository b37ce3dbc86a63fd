"""Times `replay` on the same simulated requests in each kind of log.

python -m benchmarks.log_formats [LINES [CRAWLERS_PERCENT]]
"""

import bz2
import gzip
import json
import lzma
import sys
import tempfile
import time
from datetime import datetime, timezone
from pathlib import Path
from urllib.parse import quote

from negative_cache_wsgi.replay.candidates import Choices
from negative_cache_wsgi.replay.logs import Logs
from negative_cache_wsgi.replay.run import replay_logs
from negative_cache_wsgi.replay.site import site_settings

from .simulated_logs import write_log

REST = '[{local}] "GET {path} HTTP/1.1" {status} 5120 "-" "{agent}"'
COMBINED = "{client} - - " + REST
OWN_FORMAT = "$time_iso8601|$host|$request|$status|$http_user_agent"
GOOGLE_CLOUD = (
    '{{"httpRequest":{{"requestMethod":"GET","requestUrl":"https://shop.example{path}",'
    '"status":{status},"userAgent":"{agent}","remoteIp":"{client}"}},"timestamp":"{iso}"}}'
)
FIELDS = "#Fields: date time c-ip cs-method cs-uri-stem cs-uri-query sc-status cs(User-Agent)"
# What starts the file, each line, and what ends it.
FORMATS = {
    "combined": ("", COMBINED, ""),
    "combined, host first": ("", "shop.example:443 " + COMBINED, ""),
    "combined, forwarded address first": ("", "{client} 10.0.0.1 - - " + REST, ""),
    "combined, host and cache status last": ("", COMBINED + ' "-" shop.example rt=0.3 MISS', ""),
    "syslog": ("", "Mar  1 10:01:00 web1 nginx: " + COMBINED, ""),
    "Kubernetes": ("", "{iso} stdout F " + COMBINED, ""),
    "Docker": ("", '{{"log":' + json.dumps(COMBINED + "\n") + ',"time":"{iso}"}}', ""),
    "AWS load balancer": (
        "",
        "https {iso} app/shop/1 {client}:4000 10.0.0.1:80 0.001 0.300 0.000 {status} {status} 200 "
        '5120 "GET https://shop.example:443{path} HTTP/1.1" "{agent}" TLS_AES_128 TLSv1.3 arn',
        "",
    ),
    "Envoy": (
        "",
        '[{iso}] "GET {path} HTTP/1.1" {status} - 0 5120 300 299 "{client}" "{agent}" "id" '
        '"shop.example" "10.0.0.1:80"',
        "",
    ),
    "CloudFront": (
        FIELDS + " x-edge-result-type x-host-header\n",
        "{day}\t{clock}\t{client}\tGET\t{path}\t-\t{status}\t{escaped}\tMiss\tshop.example",
        "",
    ),
    "--log-format": ("", "{iso}|shop.example|GET {path} HTTP/1.1|{status}|{agent}", ""),
    "JSON lines, flat": (
        "",
        '{{"time_iso8601":"{iso}","remote_addr":"{client}","request":"GET {path} HTTP/1.1",'
        '"status":{status},"http_user_agent":"{agent}","host":"shop.example"}}',
        "",
    ),
    "JSON lines, nested": ("", GOOGLE_CLOUD, ""),
    "JSON array": ("[", GOOGLE_CLOUD + ",", "]"),
}
COMPRESSIONS = {
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "xz": lambda x: lzma.compress(x, preset=1),
}


def requests_in(path):

    for number, line in enumerate(Logs([str(path)]).read()):
        at = datetime.fromtimestamp(line.at / 1000, timezone.utc)
        yield {
            "client": f"10.{number >> 16 & 255}.{number >> 8 & 255}.{number & 255}",
            "local": f"{at:%d/%b/%Y:%H:%M:%S} +0000",
            "iso": f"{at:%Y-%m-%dT%H:%M:%S}.000Z",
            "day": f"{at:%Y-%m-%d}",
            "clock": f"{at:%H:%M:%S}",
            "path": line.target,
            "status": line.status,
            "agent": line.agent,
            "escaped": quote(line.agent, "/:;()+,"),
        }


def files(requests):
    for name, (start, line, end) in FORMATS.items():
        data = (start + "".join(line.format_map(each) + "\n" for each in requests) + end).encode()
        yield name, data
        if name == "combined":
            yield from ((f"combined, {kind}", pack(data)) for kind, pack in COMPRESSIONS.items())


def main(lines=100_000, crawlers_percent=30):
    site = site_settings(None, (), (), False, False)
    savings = set()
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "access.log")
        write_log(log, lines, crawlers_percent / 100)
        for name, data in files(list(requests_in(log))):
            log.write_bytes(data)
            given = [OWN_FORMAT] if name == "--log-format" else []
            started = time.process_time()
            result = replay_logs([str(log)], site, Choices(), log_formats=given, pages_only=True)
            rate = lines / (time.process_time() - started)
            savings.add(result.policies[0].saved)
            assert (result.lines, result.unreadable, len(savings)) == (lines, 0, 1)
            print(f"{name:40}{rate:10,.0f} lines a second of CPU time")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
