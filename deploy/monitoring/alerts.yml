# Scrape each pipeline's workers as one job, whose name begins with "streamad".
# All workers report the store's figures, so those take `max` where the others take `sum`.
groups:
  - name: streamad
    rules:
      - alert: StreamadDown
        expr: absent(streamad_ready)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No worker answers. Check that they run, and that Prometheus has their token.

      - alert: StreamadWorkerDown
        expr: up{job=~"streamad.*"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The worker does not answer. Its last log line says why it stopped.

      - alert: StreamadWorkerNotReady
        expr: streamad_ready == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: The worker delivers no results. Its /readyz says why.

      - alert: StreamadStoreAway
        expr: min by (job) (streamad_store_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The store does not answer. Workers pause once their buffers are full.

      # The lag stands still while the broker is away, so only this rule notices.
      - alert: StreamadNoRecords
        expr: sum by (job) (rate(streamad_records_total[5m])) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Nothing is being scored. Check the broker and the producers.

      - alert: StreamadFallingBehind
        expr: sum by (job) (streamad_lag_records) > 100000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 100,000 records wait to be read. Add workers, up to one a partition.

      - alert: StreamadDeadLetters
        expr: >-
          sum by (job) (rate(streamad_dead_letters_total[5m]))
          > 0.01 * sum by (job) (rate(streamad_records_total[5m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of records cannot be scored. `streamad dead-letters` gives the reasons.

      - alert: StreamadAlertStorm
        expr: max by (job) (streamad_storms_held) > 0
        labels: {severity: warning}
        annotations:
          summary: An attack or a shift in traffic set off a storm. See `streamad storms list`.

      # Compared across workers, since the one that saw the count rise may have been replaced.
      - alert: StreamadRetrainFailed
        expr: >-
          max by (job) (streamad_model_decisions_total{outcome="failed"})
          > max by (job) (streamad_model_decisions_total{outcome="failed"} offset 1h)
        labels: {severity: warning}
        annotations:
          summary: A retrain failed in the last hour. The live model goes on scoring.

      - alert: StreamadModelOld
        expr: max by (job) (streamad_model_age_seconds) > 2 * 86400
        labels: {severity: warning}
        annotations:
          summary: The live model is over two days old. Retrains do not run, or are not promoted.

      - alert: StreamadWebhookBehind
        expr: max by (job) (streamad_webhook_delay_seconds) > 600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Alerts have waited over ten minutes for the webhook's receiver.
