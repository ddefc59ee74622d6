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
      - {series: 'laterq_store_info{instance="node",store="journal"}', values: 1+0x10}
      - {series: 'laterq_store_free_bytes{instance="node"}', values: 2147483648+0x10}
      - {series: 'laterq_store_used_bytes{instance="node"}', values: 3000000000+0x10}
      - {series: 'laterq_store_info{instance="memory",store="redis"}', values: 1+0x10}
      - {series: 'laterq_store_free_bytes{instance="memory"}', values: 2147483648+0x10}
      - {series: 'laterq_store_used_bytes{instance="memory"}', values: 3000000000+0x10}
    alert_rule_test:
      - eval_time: 10m
        alertname: LaterqStorageLow
        exp_alerts:
          - exp_labels: {instance: disk, severity: critical}
            exp_annotations: {summary: The store of disk has 2GiB left.}
          - exp_labels: {instance: node, severity: critical}
            exp_annotations: {summary: The store of node has 2GiB left.}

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

  - name: a set without a leader pages, also once its gauges are gone, and a takeover does not
    interval: 1m
    input_series:
      - {series: 'laterq_store_nodes{job="silent",instance="a"}', values: 2 2 stale}
      - {series: 'laterq_store_leader{job="silent",instance="a"}', values: 1 1 stale}
      - {series: 'laterq_store_nodes{job="handed",instance="a"}', values: 2 2 stale}
      - {series: 'laterq_store_leader{job="handed",instance="a"}', values: 1 1 stale}
      - {series: 'laterq_store_nodes{job="handed",instance="b"}', values: 2 2 1x10}
      - {series: 'laterq_store_leader{job="handed",instance="b"}', values: 0 0 0 1x9}
      - {series: 'laterq_store_nodes{job="restarted",instance="a"}', values: 2 2 1 1 1 2x7}
      - {series: 'laterq_store_leader{job="restarted",instance="a"}', values: 1+0x12}
      - {series: 'laterq_store_up{job="single",instance="a"}', values: 1+0x12}
    alert_rule_test:
      - eval_time: 3m
        alertname: LaterqSetHasNoLeader
        exp_alerts:
          - exp_labels: {job: silent, severity: critical}
            exp_annotations: {summary: No node leads the set silent. Each node's /readyz says why.}
      - eval_time: 4m
        alertname: LaterqSetHasOneNode
      - eval_time: 8m
        alertname: LaterqSetHasOneNode
        exp_alerts:
          - exp_labels: {job: handed, severity: warning}
            exp_annotations: {summary: "The set handed has one node left, and would not survive its loss."}

  - name: a follower must stay behind, and a journal must be large and never shrink
    interval: 1m
    input_series:
      - {series: 'laterq_store_lag_seconds{instance="stuck"}', values: 0+60x12}
      - {series: 'laterq_store_lag_seconds{instance="busy"}', values: 0 0 0 0 0 0 30 30 1 30 30 30 30}
      - {series: 'laterq_store_journal_bytes{job="growing",instance="a"}', values: 0+268435456x12}
      - {series: 'laterq_store_journal_bytes{job="growing",instance="b"}', values: 0+268435456x12}
      - {series: 'laterq_store_journal_bytes{job="small"}', values: 0+1000000x12}
      - {series: 'laterq_store_journal_bytes{job="trimmed"}', values: 2e9+1e8x3 2e9+1e8x3 2e9+1e8x4}
    alert_rule_test:
      - eval_time: 12m
        alertname: LaterqFollowerLag
        exp_alerts:
          - exp_labels: {instance: stuck, severity: warning}
            exp_annotations: {summary: The follower stuck is 12m 0s behind.}
      - eval_time: 12m
        alertname: LaterqJournalGrowing
        exp_alerts:
          - exp_labels: {job: growing, severity: warning}
            exp_annotations: {summary: The journal of growing has grown to 3GiB. A node is missing or behind.}
