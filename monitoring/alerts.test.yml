# For `promtool test rules`. Each case holds series that must fire, beside near ones that must not.
rule_files: [alerts.yml]
tests:
  - name: dead letters fire once for two nodes
    interval: 1m
    input_series:
      - {series: 'laterq_dead_messages{job="laterq",instance="a",topic="t",group="g"}', values: 0 3x5}
      - {series: 'laterq_dead_messages{job="laterq",instance="b",topic="t",group="g"}', values: 0 3x5}
      - {series: 'laterq_dead_messages{job="laterq",instance="a",topic="t",group="clean"}', values: 0x5}
    alert_rule_test:
      - eval_time: 2m
        alertname: LaterqDeadLetters
        exp_alerts:
          - exp_labels: {job: laterq, topic: t, group: g, severity: warning}
            exp_annotations: {summary: g on t has 3 dead letters. Redrive or discard them.}

  - name: retries must be many, and a large share
    interval: 1m
    input_series:
      - {series: 'laterq_retried_messages_total{topic="t",group="failing"}', values: 0+50x20}
      - {series: 'laterq_delivered_messages_total{topic="t",group="failing"}', values: 0+100x20}
      - {series: 'laterq_retried_messages_total{topic="t",group="busy"}', values: 0+50x20}
      - {series: 'laterq_delivered_messages_total{topic="t",group="busy"}', values: 0+1000x20}
      - {series: 'laterq_retried_messages_total{topic="t",group="quiet"}', values: 0+1x20}
      - {series: 'laterq_delivered_messages_total{topic="t",group="quiet"}', values: 0+1x20}
    alert_rule_test:
      - eval_time: 20m
        alertname: LaterqManyRetries
        exp_alerts:
          - exp_labels: {topic: t, group: failing, severity: warning}
            exp_annotations: {summary: Over a quarter of the deliveries to failing on t are retries.}

  - name: a paused group does not page, but is abandoned after a day
    interval: 1m
    input_series:
      - {series: 'laterq_lag_seconds{topic="t",group="slow"}', values: 90000+0x20}
      - {series: 'laterq_delivered_messages_total{topic="t",group="slow"}', values: 0+5x20}
      - {series: 'laterq_lag_seconds{topic="t",group="paused"}', values: 90000+0x20}
      - {series: 'laterq_group_paused{topic="t",group="paused"}', values: 1+0x20}
      - {series: 'laterq_lag_seconds{topic="t",group="fine"}', values: 200+0x20}
    alert_rule_test:
      - eval_time: 20m
        alertname: LaterqLag
        exp_alerts:
          - exp_labels: {topic: t, group: slow, severity: critical}
            exp_annotations: {summary: slow on t is 1d 1h 0m 0s behind.}
      - eval_time: 20m
        alertname: LaterqAbandonedGroup
        exp_alerts:
          - exp_labels: {topic: t, group: paused, severity: warning}
            exp_annotations:
              summary: Nothing consumes paused, which keeps every later message of t. Resume or delete it.

  - name: the embedded store needs more room than Redis
    interval: 1m
    input_series:
      - {series: 'laterq_store_info{instance="disk",store="embedded"}', values: 1+0x10}
      - {series: 'laterq_store_free_bytes{instance="disk"}', values: 2147483648+0x10}
      - {series: 'laterq_store_used_bytes{instance="disk"}', values: 3000000000+0x10}
      - {series: 'laterq_store_info{instance="memory",store="redis"}', values: 1+0x10}
      - {series: 'laterq_store_free_bytes{instance="memory"}', values: 2147483648+0x10}
      - {series: 'laterq_store_used_bytes{instance="memory"}', values: 3000000000+0x10}
    alert_rule_test:
      - eval_time: 10m
        alertname: LaterqStorageLow
        exp_alerts:
          - exp_labels: {instance: disk, severity: critical}
            exp_annotations: {summary: The store of disk has 2GiB left.}

  - name: outages fire, and a short one does not
    interval: 1m
    input_series:
      - {series: 'laterq_store_up{instance="a"}', values: 1 0 0 0 0}
      - {series: 'up{job="laterq",instance="b"}', values: 1 0 0 0 0}
      - {series: 'laterq_bridge_up{instance="a",bridge="gone",side="target"}', values: 1 0 0 0 0}
      - {series: 'laterq_bridge_up{instance="a",bridge="blip",side="target"}', values: 1 0 1 1 0}
      - {series: 'laterq_bridge_refused_messages_total{bridge="blip"}', values: 0 0 1 1 1}
    alert_rule_test:
      - eval_time: 4m
        alertname: LaterqStoreDown
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations: {summary: a cannot use its store. Its /readyz says why.}
      - eval_time: 4m
        alertname: LaterqNodeDown
        exp_alerts:
          - exp_labels: {job: laterq, instance: b, severity: critical}
            exp_annotations: {summary: b does not answer.}
      - eval_time: 4m
        alertname: LaterqBridgeDown
        exp_alerts:
          - exp_labels: {instance: a, bridge: gone, side: target, severity: critical}
            exp_annotations: {summary: The target of bridge gone is down on a.}
      - eval_time: 4m
        alertname: LaterqBridgeRefusals
        exp_alerts:
          - exp_labels: {bridge: blip, severity: warning}
            exp_annotations: {summary: Bridge blip moved bad intake messages to its dead-letter place.}

  - name: a loss and an unsafe store page at once
    interval: 1m
    input_series:
      - {series: 'laterq_store_data_losses_total{instance="a"}', values: 0 0 1x5}
      - {series: 'laterq_store_data_losses_total{instance="b"}', values: 0x7}
      - {series: 'laterq_store_unsafe{instance="a"}', values: 0x7}
      - {series: 'laterq_store_unsafe{instance="b"}', values: 0 0 1x5}
    alert_rule_test:
      - eval_time: 3m
        alertname: LaterqDataLoss
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations: {summary: a found confirmed data missing from its store. Its /readyz says what.}
      - eval_time: 3m
        alertname: LaterqStoreUnsafe
        exp_alerts:
          - exp_labels: {instance: b, severity: critical}
            exp_annotations: {summary: "b refuses new messages, as its store could lose them. Its /readyz says why."}
