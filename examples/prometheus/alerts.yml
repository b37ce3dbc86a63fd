# For Prometheus's rule_files, with the names of statsd_mapping.yml.
groups:
  - name: negative-cache
    rules:
      - alert: NegativeCacheWrongAnswers
        # If n audits found a page alive, (sqrt(n) - 1)^2 is about the low end of the range.
        # Short windows have no audits, so the second half goes by what re-checks caught.
        expr: |
          clamp_min(
            sqrt(sum by (kind) (increase(prerender_negative_audit_total{outcome="alive"}[7d]))) - 1, 0
          ) ^ 2
            > 0.01 * sum by (kind) (increase(prerender_negative_audit_total{outcome=~"alive|dead"}[7d]))
          or
          sum(increase(prerender_negative_cache_total{outcome=~"recheck-live|recheck-moved"}[1d]))
            > 0.01 * (sum(increase(prerender_bot_serve_total{source="negative"}[1d])) >= 300)
        labels: {severity: critical}
        annotations:
          summary: More than 1 in 100 answers from storage are for pages that are alive.
          description: "`negative-cache report` names the routes, the pages and a shorter window."

      - alert: NegativeCacheBreakerOpen
        expr: |
          sum(increase(prerender_negative_cache_total{outcome=~"breaker-opened|skipped-breaker"}[15m])) > 0
        labels: {severity: critical}
        annotations:
          summary: Pages that are listed, or were just alive, are giving 404 in bulk.
          description: The cache stores none of these. Look at the last deploy.

      - alert: NegativeCacheGuardShut
        expr: |
          sum(increase(prerender_negative_cache_total{outcome="guard-error"}[15m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The sitemaps or the database cannot be read, so crawlers go to the origin.
          description: "`negative-cache check` names the part at fault."

      - alert: NegativeCacheSavingCollapsed
        # The share of crawlers' requests that is saved, against that of the week before.
        expr: |
          (sum(increase(prerender_bot_serve_total{source="negative"}[6h])) or vector(0))
            / (sum(increase(prerender_bot_serve_total[6h])) >= 300)
          < 0.25
            * sum(increase(prerender_bot_serve_total{source="negative"}[7d] offset 6h))
            / sum(increase(prerender_bot_serve_total[7d] offset 6h))
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The cache saves under a quarter of its usual share.
          description: "`negative-cache report --since 6h` says where the saving went."
