# A Prometheus rule file. The chart wraps it in a PrometheusRule.
groups:
- name: nodepool
  rules:
  - alert: NodepoolWebhookDown
    expr: absent(nodepool_build_info)
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: No replica of the webhook answers, so nothing can start in any pool.
      description: Run `kubectl nodepool doctor`.
  - alert: NodepoolNoKeeper
    expr: max(nodepool_keeper) == 0
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: No replica is the keeper, so no gate opens and no lease ends.
      description: The replicas' logs say why they cannot take the Lease.
  - alert: NodepoolOneReplica
    expr: count(nodepool_build_info) < 2
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: The webhook has one replica, and a restart would stop every pool.
      description: See `kubectl -n nodepool-system get pods`.
  - alert: NodepoolCacheStale
    expr: nodepool_cache_age_seconds > 60
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: "{{ $labels.instance }} has been unable to watch the API server for {{ $value | humanizeDuration }}."
      description: Its log names the watch and the error.
  - alert: NodepoolCertificateExpiring
    expr: nodepool_certificate_expiry_timestamp_seconds - time() < 7 * 86400
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: "The certificate of {{ $labels.instance }} lasts less than a week, or it has none."
      description: Renew a mounted one. If it is nodepool's own, the log says why it was not replaced.
  - alert: NodepoolAdmissionSlow
    expr: histogram_quantile(0.99, sum by (le) (rate(nodepool_admission_duration_seconds_bucket[5m]))) > 0.1
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: One review in a hundred takes more than 100 ms.
      description: See whether the replicas are short of CPU.
  - alert: NodepoolKeeperWritesFail
    expr: sum(rate(nodepool_keeper_actions_total{outcome=~"refused|unknown"}[10m])) / sum(rate(nodepool_keeper_actions_total[10m])) > 0.25
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: "{{ $value | humanizePercentage }} of the keeper's actions fail."
      description: The keeper's log has each cause.
  - alert: NodepoolPoolNotReady
    expr: max by (pool) (nodepool_pool_ready) == 0
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: "Pool {{ $labels.pool }} is not ready."
      description: "See `kubectl describe pools.nodepool.dev {{ $labels.pool }}`."
  - alert: NodepoolLaunchesFail
    expr: sum by (pool) (rate(nodepool_launches_total{result="failed"}[30m])) / sum by (pool) (rate(nodepool_launches_total[30m])) > 0.5
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: "{{ $value | humanizePercentage }} of the launches in pool {{ $labels.pool }} fail."
      description: "See `kubectl nodepool list --pool {{ $labels.pool }} -o wide`."
  - alert: NodepoolQueueStuck
    expr: max by (pool) (nodepool_queue_depth) > 0 unless sum by (pool) (increase(nodepool_queue_wait_seconds_count[30m])) > 0
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: "Requests wait in pool {{ $labels.pool }}, and nothing has been let in for half an hour."
      description: "See who holds it with `kubectl nodepool quota {{ $labels.pool }}`."
  - alert: NodepoolLeaks
    expr: sum(increase(nodepool_leaks_swept_total[1h])) > 0
    labels: {severity: info}
    annotations:
      summary: The keeper deleted namespaces whose NodeSandbox was gone.
      description: Something takes the finalizer off NodeSandboxes.
