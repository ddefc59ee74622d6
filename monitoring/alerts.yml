# Prometheus rules for laterq. Every node reports the store's counts, so they are joined with max.
groups:
  - name: laterq
    rules:
      - alert: LaterqDeadLetters
        expr: max by (job, topic, group) (laterq_dead_messages) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.group }} on {{ $labels.topic }} has {{ $value }} dead letters. Redrive or discard them."

      - alert: LaterqManyRetries
        expr: |
          sum by (job, topic, group) (increase(laterq_retried_messages_total[10m])) >= 20
          and
          sum by (job, topic, group) (increase(laterq_retried_messages_total[10m]))
            > 0.25 * sum by (job, topic, group) (increase(laterq_delivered_messages_total[10m]))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Over a quarter of the deliveries to {{ $labels.group }} on {{ $labels.topic }} are retries."

      - alert: LaterqLag
        expr: |
          max by (job, topic, group) (laterq_lag_seconds) > 300
          unless on (job, topic, group) laterq_group_paused == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.group }} on {{ $labels.topic }} is {{ $value | humanizeDuration }} behind."

      - alert: LaterqAbandonedGroup
        expr: |
          max by (job, topic, group) (laterq_lag_seconds) > 86400
          unless on (job, topic, group) increase(laterq_delivered_messages_total[1h]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Nothing consumes {{ $labels.group }}, which keeps every later message of {{ $labels.topic }}. Resume or delete it."

      # The embedded store needs room for a second copy of its data while it merges files.
      - alert: LaterqStorageLow
        expr: |
          laterq_store_free_bytes < 0.2 * laterq_store_used_bytes
          or (
            (laterq_store_free_bytes < laterq_store_used_bytes or laterq_store_free_bytes < 2^30)
            and on (job, instance) laterq_store_info{store=~"embedded|journal"}
          )
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The store of {{ $labels.instance }} has {{ $value | humanize1024 }}B left."

      - alert: LaterqStoreDown
        expr: laterq_store_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot use its store. Its /readyz says why."

      - alert: LaterqDataLoss
        expr: increase(laterq_store_data_losses_total[1h]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} found confirmed data missing from its store. Its /readyz says what."

      - alert: LaterqStoreUnsafe
        expr: laterq_store_unsafe == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refuses new messages, as its store could lose them. Its /readyz says why."

      - alert: LaterqNodeDown
        expr: up{job="laterq"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer."

      # Each replicated set needs a job of its own. A node without a leader reports none of these
      # gauges, so a set is known by what it has reported lately.
      - alert: LaterqSetHasNoLeader
        expr: |
          max by (job) (max_over_time(laterq_store_nodes[1h]))
          unless max by (job) (laterq_store_leader) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No node leads the set {{ $labels.job }}. Each node's /readyz says why."

      - alert: LaterqSetHasOneNode
        expr: max by (job) (laterq_store_nodes) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The set {{ $labels.job }} has one node left, and would not survive its loss."

      - alert: LaterqFollowerLag
        expr: laterq_store_lag_seconds > 10
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The follower {{ $labels.instance }} is {{ $value | humanizeDuration }} behind."

      # For a gauge, `resets` counts how often it has fallen.
      - alert: LaterqJournalGrowing
        expr: |
          max by (job) (laterq_store_journal_bytes) > 2^30
          unless max by (job) (resets(laterq_store_journal_bytes[5m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The journal of {{ $labels.job }} has grown to {{ $value | humanize1024 }}B. A node is missing or behind."

      - alert: LaterqBridgeDown
        expr: laterq_bridge_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.side }} of bridge {{ $labels.bridge }} is down on {{ $labels.instance }}."

      - alert: LaterqBridgeRefusals
        expr: sum by (job, bridge) (increase(laterq_bridge_refused_messages_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Bridge {{ $labels.bridge }} moved bad intake messages to its dead-letter place."
