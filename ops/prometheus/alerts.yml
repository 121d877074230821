# Every worker on a database reports its waiting events, dead letters, outbox and talent_sync_lag_seconds: take the
# max or min of those, never the sum. `runbook` is a path in this repository.
groups:
  - name: pin-stream
    rules:
      # The first half sees one stuck partition among flowing ones; the second, records that cannot even be fetched.
      - alert: PinStreamLag
        expr: |
          max by (topology) (pin_stream_lag_seconds{topology!="gateway-users"}) > 300
          or
          min(talent_sync_lag_seconds) * on () group_right
            sgn(sum by (topology) (pin_stream_lag_records{topology="talent-sync"})) > 300
        for: 1m
        labels: { severity: page }
        annotations:
          summary: '{{ $labels.topology }} has unread records and is {{ $value | humanizeDuration }} behind'
          runbook: docs/runbooks/lag-and-outages.md#lag

      - alert: PinStreamGatewayLag
        expr: max by (topology) (pin_stream_lag_seconds{topology="gateway-users"}) > 30
        labels: { severity: page }
        annotations:
          summary: The gateway is {{ $value | humanizeDuration }} behind, so a blocked user's token may still work
          runbook: docs/runbooks/lag-and-outages.md#lag

      - alert: PinStreamHalted
        expr: max by (topology) (pin_stream_halted) == 1
        labels: { severity: page }
        annotations:
          summary: '{{ $labels.topology }} reads nothing, because it cannot trust its database or its group, or has a gap; /readyz names the cure'
          runbook: docs/runbooks/resync-and-restore.md#a-topology-has-halted

      - alert: PinStreamEviction
        expr: max by (topology) (pin_stream_evictable) == 1
        labels: { severity: page }
        annotations:
          summary: 'Redis can evict, or has evicted, keys of {{ $labels.topology }}; /readyz names the cure'
          runbook: docs/runbooks/resync-and-restore.md#redis-evicts-keys

      - alert: PinStreamGap
        expr: max by (topology) (pin_stream_open_gaps) > 0
        labels: { severity: page }
        annotations:
          summary: 'Kafka has deleted records that {{ $labels.topology }} lacks; `status` names them'
          runbook: docs/runbooks/resync-and-restore.md#kafka-has-deleted-unread-records

      - alert: PinStreamRecoverySlow
        expr: max by (topology) (pin_stream_recovering) == 1
        for: 5m
        labels: { severity: page }
        annotations:
          summary: '{{ $labels.topology }} is still recovering from a restore, so its consumers may be wrong'
          runbook: docs/runbooks/resync-and-restore.md#after-a-database-restore

      # Redis is left out: an optional one only saves work, and the gateway's shows as lag.
      - alert: PinStreamDependencyDown
        expr: min by (dependency) (pin_stream_dependency_up{dependency!="redis"}) == 0
        for: 2m
        labels: { severity: page }
        annotations:
          summary: A worker cannot use {{ $labels.dependency }}; its /readyz says why
          runbook: docs/runbooks/lag-and-outages.md#a-dependency-is-down

      - alert: PinStreamMetricsUnreadable
        expr: |
          max(pin_stream_unreadable_metrics unless on (instance) pin_stream_dependency_up{dependency="postgres"} == 0) > 0
        for: 5m
        labels: { severity: ticket }
        annotations:
          summary: Postgres is up but some metrics cannot be read, so their alerts are blind; the worker's log names them
          runbook: docs/runbooks/lag-and-outages.md#a-dependency-is-down

      - alert: PinStreamDeadLetters
        expr: max by (topology, code) (pin_stream_open_dead_letters) > 0
        labels: { severity: ticket }
        annotations:
          summary: '{{ $labels.topology }} has {{ $value }} open dead letters under {{ $labels.code }}'
          runbook: docs/runbooks/dead-letters.md

      - alert: PinStreamEventsHeld
        expr: max by (topology) (pin_stream_waiting_events{code="EARLIER_EVENTS_FIRST"}) > 0
        for: 30m
        labels: { severity: ticket }
        annotations:
          summary: '{{ $labels.topology }} holds {{ $value }} events behind earlier ones of their keys that wait or have failed'
          runbook: docs/runbooks/lag-and-outages.md#held-events

      - alert: PinStreamTriesFail
        expr: max by (topology) (pin_stream_waiting_events{code="TRY_FAILED"}) > 0
        for: 5m
        labels: { severity: page }
        annotations:
          summary: '{{ $value }} woken events or timers of {{ $labels.topology }} keep meeting an outage'
          runbook: docs/runbooks/lag-and-outages.md#held-events

      - alert: TalentSyncConflict
        expr: max(pin_stream_open_dead_letters{code="IDENTITY_SYNC_PHONE_CONFLICT"}) > 0
        labels: { severity: ticket, team: care }
        annotations:
          summary: '{{ $value }} Talent events claim a phone that another user holds'
          runbook: docs/runbooks/merge-accounts.md

      - alert: TalentSyncDefaultRoleMissing
        expr: |
          max(
            pin_stream_waiting_events{code="IDENTITY_SYNC_DEFAULT_ROLE_MISSING"}
            or pin_stream_open_dead_letters{code="IDENTITY_SYNC_DEFAULT_ROLE_MISSING"}
          ) > 0
        labels: { severity: page }
        annotations:
          summary: Users were not created, because the system role developer-manager is missing
          runbook: docs/runbooks/default-role.md

      # increase() would miss what a worker revoked before its first scrape, so a young worker's whole count is taken.
      - alert: ChessboardMassRevocation
        expr: |
          sum(
            (chessboard_scope_revoked_assignments_total and on (instance) time() - process_start_time_seconds < 600)
            or increase(chessboard_scope_revoked_assignments_total[10m])
          ) > 500
        labels: { severity: page }
        annotations:
          summary: About {{ $value | humanize }} assignments were revoked in 10 minutes; projects may have been archived by mistake
          runbook: docs/runbooks/mass-revocation.md

      - alert: TalentMassDeletion
        expr: |
          (
            sum by (aggregate_type, status) (
              (talent_sync_access_ended_total and on (instance) time() - process_start_time_seconds < 600)
              or increase(talent_sync_access_ended_total[10m])
            ) > 10
          ) unless on (aggregate_type, status) sum by (aggregate_type, status) (
            (talent_sync_access_ended_total{aggregate_type="User"} and on (instance) time() - process_start_time_seconds < 600)
            or increase(talent_sync_access_ended_total{aggregate_type="User"}[10m])
          ) <= 100
        labels: { severity: page }
        annotations:
          summary: Talent has made about {{ $value | humanize }} of type {{ $labels.aggregate_type }} {{ $labels.status }} in 10 minutes, perhaps by mistake
          runbook: docs/runbooks/mass-revocation.md

      # The snapshot of a user who does not exist yet can take no access away.
      - alert: IdentityBlockNotApplied
        expr: |
          max by (topology) (
            pin_stream_urgent_dead_letters{topology=~"talent-sync|chessboard-scopes|(gateway|crm|messenger|notifications)-users"}
            unless pin_stream_urgent_dead_letters{topic="talent.identity.users.v1", code=~"IDENTITY_SYNC_(COMPANY_NOT_FOUND|DEFAULT_ROLE_MISSING)"}
          ) > 0
        labels: { severity: page }
        annotations:
          summary: An open dead letter of {{ $labels.topology }} may be a block, a deletion or an archiving, so someone may still get in
          runbook: docs/runbooks/user-access.md#a-block-was-dead-lettered

      - alert: TalentBlockStale
        expr: max(talent_sync_stale_blocks) > 0
        labels: { severity: page }
        annotations:
          summary: A block or deletion from Talent was skipped behind an earlier event's higher Version, so its user may still get in
          runbook: docs/runbooks/user-access.md#a-block-was-stale

      # It stays for an hour, so that a ticket is opened. As above, a young worker's whole count is taken.
      - alert: TalentLiftedLocalBlock
        expr: |
          sum(
            (talent_sync_local_blocks_lifted_total and on (instance) time() - process_start_time_seconds < 3600)
            or increase(talent_sync_local_blocks_lifted_total[1h])
          ) > 0
        labels: { severity: ticket, team: care }
        annotations:
          summary: Talent has lifted a block that PIN made, so that user can get in again
          runbook: docs/runbooks/user-access.md#talent-lifted-a-block

      - alert: PinStreamOutboxOld
        expr: max by (topic) (pin_stream_outbox_age_seconds) > 60
        for: 1m
        labels: { severity: page }
        annotations:
          summary: An event for {{ $labels.topic }} has been unsent for {{ $value | humanizeDuration }}
          runbook: docs/runbooks/lag-and-outages.md#an-old-unsent-event

      - alert: PinStreamTimerOverdue
        expr: max by (topology) (pin_stream_timer_overdue_seconds) > 300
        for: 1m
        labels: { severity: page }
        annotations:
          summary: A timer of {{ $labels.topology }} has been due for {{ $value | humanizeDuration }}
          runbook: docs/runbooks/lag-and-outages.md#an-overdue-timer

      - alert: PinStreamCallsFail
        expr: max by (topology, call) (pin_stream_failing_calls) > 0
        for: 5m
        labels: { severity: ticket }
        annotations:
          summary: '{{ $value }} calls {{ $labels.call }} of {{ $labels.topology }} have failed, and wait for another try'
          runbook: docs/runbooks/lag-and-outages.md#calls-that-fail-or-are-not-made

      - alert: PinStreamCallOverdue
        expr: max by (topology, call) (pin_stream_call_age_seconds unless pin_stream_failing_calls > 0) > 300
        for: 1m
        labels: { severity: page }
        annotations:
          summary: A call {{ $labels.call }} of {{ $labels.topology }} has not been made for {{ $value | humanizeDuration }}
          runbook: docs/runbooks/lag-and-outages.md#calls-that-fail-or-are-not-made

      - alert: PinStreamRecordRefused
        expr: |
          max by (topic) (pin_stream_relay_failing unless on (instance) pin_stream_dependency_up{dependency!="redis"} == 0)
        for: 1m
        labels: { severity: page }
        annotations:
          summary: Kafka is up but refuses a record for {{ $labels.topic }}, which holds that topic back
          runbook: docs/runbooks/lag-and-outages.md#an-old-unsent-event

      - alert: PinStreamNoWorker
        expr: absent(up{job="pin-stream"} == 1)
        for: 1m
        labels: { severity: page }
        annotations:
          summary: No worker answers
          runbook: docs/runbooks/lag-and-outages.md#no-live-worker

      # A topology may have workers of its own, as the gateway does.
      - alert: PinStreamTopologyUnread
        expr: |
          (
            group by (topology) (last_over_time(pin_stream_lag_seconds[1d]))
            unless group by (topology) (pin_stream_lag_seconds)
          ) and on () up{job="pin-stream"} == 1
        for: 1m
        labels: { severity: page }
        annotations:
          summary: No worker holds a partition of {{ $labels.topology }}, though one did within the last day
          runbook: docs/runbooks/lag-and-outages.md#no-live-worker
