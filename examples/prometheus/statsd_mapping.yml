# For statsd_exporter --statsd.mapping-config, with the default statsd_prefix.
# The exporter turns a timer's milliseconds into seconds.
mappings:
  - match: "prerender.bot_serve.*.*.*"
    name: prerender_bot_serve_total
    labels: {source: "$1", status: "$2", bot: "$3"}
  - match: "prerender.origin_fetch.*"
    name: prerender_origin_fetch_total
    labels: {reason: "$1"}
  - match: "prerender.prerender_ops.negative_cache.*"
    name: prerender_negative_cache_total
    labels: {outcome: "$1"}
  - match: "prerender.prerender_ops.negative_audit.*.*.*"
    name: prerender_negative_audit_total
    labels: {kind: "$1", outcome: "$2", route: "$3"}
  - match: "prerender.prerender_ops.negative_gap"
    name: prerender_negative_gap_seconds
    observer_type: histogram
    histogram_options:
      buckets: [60, 900, 3600, 21600, 86400, 259200, 604800, 2592000, 7776000]
  - match: "prerender.prerender_ops.gone_reopen.*.*"
    name: prerender_gone_reopen_total
    labels: {outcome: "$1", via: "$2"}
  - match: "prerender.prerender_ops.suppression_lifted.*.*"
    name: prerender_suppression_total
    labels: {result: lifted, reason: "$1", age: "$2"}
  - match: "prerender.prerender_ops.suppression_held.*.*"
    name: prerender_suppression_total
    labels: {result: held, reason: "$1", age: "$2"}
  - match: "prerender.prerender_ops.raw_cache.*"
    name: prerender_raw_cache_total
    labels: {outcome: "$1"}
