# Prometheus's rules for the adapter. See docs/observability.md. They need a scrape at least once a minute.
# Each job is taken for one deployment, whose replicas share a store.
groups:
  - name: responses-adapter
    rules:
      # What each counter has gained in five minutes. For a process younger than that, it is the counter's
      # whole value, since increase() misses what happened before the first scrape.
      - record: job:adapter_requests:increase5m
        expr: |
          sum by (job, status, code) (
            (adapter_requests_total and on (job, instance) adapter_uptime_seconds < 300)
            or increase(adapter_requests_total[5m])
          )
      - record: job:adapter_turns:increase5m
        expr: |
          sum by (job, agent, outcome) (
            (adapter_turns_total and on (job, instance) adapter_uptime_seconds < 300)
            or increase(adapter_turns_total[5m])
          )
      - record: job:adapter_turn_failures:increase5m
        expr: |
          sum by (job, agent, code) (
            (adapter_turn_failures_total and on (job, instance) adapter_uptime_seconds < 300)
            or increase(adapter_turn_failures_total[5m])
          )
      - record: job:adapter_backend_connect_failures:increase5m
        expr: |
          sum by (job, agent, backend) (
            (adapter_backend_connect_failures_total and on (job, instance) adapter_uptime_seconds < 300)
            or increase(adapter_backend_connect_failures_total[5m])
          )
      - record: job:adapter_turns_lost:increase5m
        expr: |
          sum by (job, agent) (
            (adapter_turns_lost_total and on (job, instance) adapter_uptime_seconds < 300)
            or increase(adapter_turns_lost_total[5m])
          )
      - record: job:adapter_store_errors:increase5m
        expr: |
          sum by (job) (
            (adapter_store_errors_total and on (job, instance) adapter_uptime_seconds < 300)
            or increase(adapter_store_errors_total[5m])
          )
      - record: job:adapter_log_warnings:increase5m
        expr: |
          sum by (job, event) (
            (adapter_log_warnings_total and on (job, instance) adapter_uptime_seconds < 300)
            or increase(adapter_log_warnings_total[5m])
          )
      - record: job:adapter_log_lines_dropped:increase5m
        expr: |
          sum by (job) (
            (adapter_log_lines_dropped_total and on (job, instance) adapter_uptime_seconds < 300)
            or increase(adapter_log_lines_dropped_total[5m])
          )

      # The failures that are not the caller's doing. A deploy's turn_moved and shutting_down are left out.
      - record: job:adapter_failed_requests:increase5m
        expr: |
          sum by (job) (
            job:adapter_requests:increase5m{status=~"5..", code!~"turn_moved|shutting_down"}
            or job:adapter_requests:increase5m{code=~"upstream_.*|.*_unavailable|internal_error|session_lost|turn_interrupted"}
          )

      # The share of each budget that is spent. The last figure stands for a while if the store is down.
      - record: job:adapter_budget_used:ratio
        expr: |
          max by (job, key, budget) (adapter_budget_used / adapter_budget_limit)
          or max by (job, key, budget) (last_over_time(adapter_budget_used[10m]) / last_over_time(adapter_budget_limit[10m]))

      - alert: AdapterStoreDown
        expr: adapter_store_up == 0
        for: 30s
        labels:
          severity: critical
        annotations:
          summary: The replica {{ $labels.instance }} cannot write to its database.
          description: >-
            Check that the database is up, can be reached, is not read-only and has free space. The log's
            store_unavailable lines have the cause. Do not restart the adapter, since running turns outlast an
            outage.

      # The wait is longer than the five minutes for which one error counts.
      - alert: AdapterStoreErrors
        expr: job:adapter_store_errors:increase5m > 0 unless on (job) adapter_store_up == 0
        for: 6m
        labels:
          severity: warning
        annotations:
          summary: Reads or writes of the database keep failing, though it is up.
          description: >-
            Read the log's store_unavailable lines. Look for an overloaded database, a lack of connections, or
            another program that holds locks.

      - alert: AdapterEngineDown
        expr: |
          sum by (job, agent) (job:adapter_turn_failures:increase5m{code="upstream_unreachable"})
          / sum by (job, agent) (job:adapter_turns:increase5m) > 0.1
        for: 30s
        labels:
          severity: critical
        annotations:
          summary: The engine of the agent {{ $labels.agent }} cannot be reached.
          description: >-
            Check that the engine runs and that the agent's url is right. The detail in the log's turn lines
            has the cause, and `adapter probe` tries a turn.

      - alert: AdapterEngineFailing
        expr: |
          sum by (job, agent) (job:adapter_turn_failures:increase5m{code=~"upstream_(error|timeout|rate_limited)|session_lost"})
          / sum by (job, agent) (job:adapter_turns:increase5m) > 0.1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: The engine of the agent {{ $labels.agent }} fails {{ $value | humanizePercentage }} of its turns.
          description: >-
            The console's overview and the log's turn lines have the engine's own words. A proxy in front of a
            dead engine also shows up here.

      - alert: AdapterEngineHanging
        expr: |
          sum by (job, agent) (job:adapter_turns:increase5m{outcome="cancelled"}) >= 5
          unless sum by (job, agent) (job:adapter_turns:increase5m{outcome!="cancelled"}) > 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: Callers give up on every turn of the agent {{ $labels.agent }}.
          description: >-
            Its engine may take requests and never answer, so that clients time out before the adapter does.
            Try a turn with `adapter probe`.

      - alert: AdapterBackendDown
        expr: |
          job:adapter_backend_connect_failures:increase5m > 0
          and on (job, agent, backend) adapter_backend_up == 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: The backend {{ $labels.backend }} of the agent {{ $labels.agent }} cannot be reached.
          description: >-
            New threads go to the agent's other backends. Start this one again, or take it out of the config.

      - alert: AdapterRequestsFailing
        expr: |
          job:adapter_failed_requests:increase5m
          / (job:adapter_failed_requests:increase5m + sum by (job) (job:adapter_requests:increase5m{status="200"}))
          > 0.05
        for: 30s
        labels:
          severity: critical
        annotations:
          summary: The adapter fails {{ $value | humanizePercentage }} of its requests.
          description: >-
            Look at adapter_requests_total by code. A code that begins with upstream_ is an engine's failure,
            store_unavailable is the database's, and server_busy means that limits.in_flight_bytes is used up.

      # A replica that drains answers no scrape for up to server.drain_seconds and 30 s more.
      - alert: AdapterReplicaDown
        expr: |
          up{job="adapter"} == 0
          or (up == 0 and on (job, instance) last_over_time(adapter_uptime_seconds[1d]))
        for: 90s
        labels:
          severity: critical
        annotations:
          summary: The replica {{ $labels.instance }} does not answer.
          description: >-
            Find out from its log or its supervisor why it ended, and start it again. If you removed it on
            purpose, remove it from Prometheus's targets too.

      - alert: AdapterNotScraped
        expr: absent(adapter_uptime_seconds)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Prometheus gets metrics from no replica.
          description: >-
            No other alert of the adapter's can fire. Check that a replica runs, and that Prometheus has the
            right port and key.

      - alert: AdapterReplicaDied
        expr: job:adapter_log_warnings:increase5m{event="process_died"} > 0
        labels:
          severity: warning
        annotations:
          summary: A process of the adapter ended without draining.
          description: >-
            It was killed, ran out of memory, or was cut off from the database. Check its supervisor's events,
            its memory limit, and that it gets server.drain_seconds and 30 s more to stop.

      - alert: AdapterTurnsLost
        expr: job:adapter_turns_lost:increase5m > 0
        labels:
          severity: warning
        annotations:
          summary: Turns of the agent {{ $labels.agent }} failed because their process was gone.
          description: >-
            The log's turn_interrupted lines name each response and its key. The engine may have run their
            tools, so tell that key's team.

      - alert: AdapterBudgetNearlySpent
        expr: job:adapter_budget_used:ratio >= 0.8 < 1
        labels:
          severity: warning
        annotations:
          summary: The key {{ $labels.key }} has spent {{ $value | humanizePercentage }} of its {{ $labels.budget }}.
          description: >-
            Tell its team, or raise the limit and reload. `adapter usage --by key,agent,user` shows who spent
            it.

      - alert: AdapterBudgetSpent
        expr: job:adapter_budget_used:ratio >= 1
        labels:
          severity: critical
        annotations:
          summary: The key {{ $labels.key }} has spent all of its {{ $labels.budget }}.
          description: >-
            Its turns get 429 until the day or the month ends, in UTC. To let them through sooner, raise the
            limit and reload.

      - alert: AdapterKeyExpiring
        expr: min by (job, key) (adapter_key_expiry_timestamp_seconds) - time() > 0 < 14 * 86400
        labels:
          severity: warning
        annotations:
          summary: The key {{ $labels.key }} expires in {{ $value | humanizeDuration }}.
          description: >-
            From then on its requests get 401. If it is still needed, give it a new secret and a later date,
            and reload.

      - alert: AdapterRemovalsStuck
        expr: max by (job, place, agent) (adapter_removals_oldest_seconds) > 1800
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Deleted data has stayed in the {{ $labels.place }} for {{ $value | humanizeDuration }}.
          description: >-
            The adapter keeps trying. For an engine, the log's session_not_deleted lines name the agent and
            the cause. For the store, look for store_unavailable and chore_failed.

      - alert: AdapterInternalFault
        expr: job:adapter_log_warnings:increase5m{event=~"request_fault|turn_fault|chore_failed"} > 0
        labels:
          severity: warning
        annotations:
          summary: The adapter has logged {{ $labels.event }}.
          description: >-
            This is a bug in the adapter or in a connector. The log line has the exception, which a report
            should include.

      - alert: AdapterDependencyFailing
        expr: job:adapter_log_warnings:increase5m{event=~"jwks_unavailable|credentials_not_renewed|guard_unavailable|engine_cancel_failed"} > 0
        labels:
          severity: warning
        annotations:
          summary: The adapter has logged {{ $labels.event }}.
          description: >-
            A token issuer, a guard or an engine did not answer as it should, and the log line's detail says
            why. Old keys and tokens serve only for a while, and a run that was not cancelled may go on.

      - alert: AdapterReloadFailed
        expr: job:adapter_log_warnings:increase5m{event="reload_failed"} > 0
        labels:
          severity: warning
        annotations:
          summary: A new config has a mistake, so the old one is still in force.
          description: >-
            Run `adapter check` on the file, correct it and reload. Until then a replica that restarts will
            not come up.

      - alert: AdapterLogLinesDropped
        expr: job:adapter_log_lines_dropped:increase5m > 0
        labels:
          severity: warning
        annotations:
          summary: The log is losing lines.
          description: >-
            Whatever reads the adapter's standard error is too slow or has stopped, or its disk is full.
