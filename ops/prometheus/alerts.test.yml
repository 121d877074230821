# promtool test rules alerts.test.yml
# A series has one value a minute. Each check lists every alert that fires then.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: A quiet topic is no lag
    interval: 1m
    input_series:
      - series: up{job="pin-stream", instance="a"}
        values: 1x30
      - series: talent_sync_lag_seconds{aggregate_type="User"}
        values: 9000+60x30
      - series: pin_stream_lag_records{topology="talent-sync"}
        values: 0x5 3 0x20
      - series: pin_stream_lag_seconds{topology="talent-sync"}
        values: 0x30
      - series: pin_stream_open_dead_letters{topology="talent-sync"}
        values: 0x30
      - series: pin_stream_outbox_age_seconds{topic="users"}
        values: 0x30
    promql_expr_test:
      - expr: &firing sum without (alertstate) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples: []
      - expr: *firing
        eval_time: 20m
        exp_samples: []

  - name: One partition is stuck while the others flow
    interval: 1m
    input_series:
      - series: up{job="pin-stream", instance="a"}
        values: 1x30
      - series: talent_sync_lag_seconds{aggregate_type="User"}
        values: 1x30
      - series: pin_stream_lag_records{topology="talent-sync", partition="0"}
        values: 5x30
      - series: pin_stream_lag_seconds{topology="talent-sync", partition="0"}
        values: 0+60x30
      - series: pin_stream_lag_seconds{topology="talent-sync", partition="1"}
        values: 0x30
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples: []
      - expr: *firing
        eval_time: 7m
        exp_samples:
          - labels: '{alertname="PinStreamLag", severity="page", topology="talent-sync"}'
            value: 1

  - name: Unread records are not fetched, and nothing is applied
    interval: 1m
    input_series:
      - series: up{job="pin-stream", instance="a"}
        values: 1x30
      - series: talent_sync_lag_seconds{aggregate_type="Tenant"}
        values: 9000+60x30
      - series: talent_sync_lag_seconds{aggregate_type="User"}
        values: 0+60x30
      - series: pin_stream_lag_records{topology="talent-sync"}
        values: 5x30
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples: []
      - expr: *firing
        eval_time: 7m
        exp_samples:
          - labels: '{alertname="PinStreamLag", severity="page", topology="talent-sync"}'
            value: 1

  - name: The gateway has 30 seconds, the others more
    interval: 1m
    input_series:
      - series: up{job="pin-stream", instance="a"}
        values: 1x30
      - series: pin_stream_lag_seconds{topology="gateway-users"}
        values: 0 30 31
      - series: pin_stream_lag_seconds{topology="crm-users"}
        values: 0 30 31
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
        exp_samples: []
      - expr: *firing
        eval_time: 2m
        exp_samples:
          - labels: '{alertname="PinStreamGatewayLag", severity="page", topology="gateway-users"}'
            value: 1

  - name: One worker loses Postgres, and an optional Redis is down
    interval: 1m
    input_series:
      - series: up{job="pin-stream", instance="a"}
        values: 1x30
      - series: pin_stream_dependency_up{instance="a", dependency="postgres"}
        values: 1 0x30
      - series: pin_stream_dependency_up{instance="b", dependency="postgres"}
        values: 1x30
      - series: pin_stream_dependency_up{instance="a", dependency="redis"}
        values: 0x30
      - series: pin_stream_unreadable_metrics{instance="a"}
        values: 0 5x30
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples: []
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - labels: '{alertname="PinStreamDependencyDown", severity="page", dependency="postgres"}'
            value: 1

  - name: Metrics cannot be read though Postgres is up
    interval: 1m
    input_series:
      - series: up{job="pin-stream", instance="a"}
        values: 1x30
      - series: pin_stream_dependency_up{instance="a", dependency="postgres"}
        values: 1x30
      - series: pin_stream_unreadable_metrics{instance="a"}
        values: 0 1x30
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
        exp_samples: []
      - expr: *firing
        eval_time: 7m
        exp_samples:
          - labels: '{alertname="PinStreamMetricsUnreadable", severity="ticket"}'
            value: 1

  - name: Two workers report one dead letter, until it is closed
    interval: 1m
    input_series:
      - series: up{job="pin-stream", instance="a"}
        values: 1x30
      - series: pin_stream_open_dead_letters{instance="a", topology="talent-sync", code="MALFORMED_EVENT"}
        values: 1 1 stale
      - series: pin_stream_open_dead_letters{instance="b", topology="talent-sync", code="MALFORMED_EVENT"}
        values: 1 1 stale
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
        exp_samples:
          - labels: '{alertname="PinStreamDeadLetters", severity="ticket", topology="talent-sync", code="MALFORMED_EVENT"}'
            value: 1
      - expr: *firing
        eval_time: 3m
        exp_samples: []

  - name: A phone conflict goes to the care service
    interval: 1m
    input_series:
      - series: up{job="pin-stream", instance="a"}
        values: 1x30
      - series: pin_stream_open_dead_letters{instance="a", code="IDENTITY_SYNC_PHONE_CONFLICT"}
        values: 1 1
      - series: pin_stream_open_dead_letters{instance="b", code="IDENTITY_SYNC_PHONE_CONFLICT"}
        values: 1 1
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
        exp_samples:
          - labels: '{alertname="TalentSyncConflict", severity="ticket", team="care"}'
            value: 1
          - labels: '{alertname="PinStreamDeadLetters", severity="ticket", code="IDENTITY_SYNC_PHONE_CONFLICT"}'
            value: 1

  - name: Users wait for the default role, then run out of attempts
    interval: 1m
    input_series:
      - series: up{job="pin-stream", instance="a"}
        values: 1x30
      - series: pin_stream_waiting_events{code="IDENTITY_SYNC_COMPANY_NOT_FOUND"}
        values: 7x30
      - series: pin_stream_waiting_events{code="IDENTITY_SYNC_DEFAULT_ROLE_MISSING"}
        values: _ _ 2 stale
      - series: pin_stream_open_dead_letters{code="IDENTITY_SYNC_DEFAULT_ROLE_MISSING"}
        values: _ _ _ 2
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
        exp_samples: []
      - expr: *firing
        eval_time: 2m
        exp_samples:
          - labels: '{alertname="TalentSyncDefaultRoleMissing", severity="page"}'
            value: 1
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - labels: '{alertname="TalentSyncDefaultRoleMissing", severity="page"}'
            value: 1
          - labels: '{alertname="PinStreamDeadLetters", severity="ticket", code="IDENTITY_SYNC_DEFAULT_ROLE_MISSING"}'
            value: 1

  - name: Two workers' revocations add up to a spike
    interval: 1m
    input_series:
      - series: up{job="pin-stream", instance="a"}
        values: 1x30
      - series: chessboard_scope_revoked_assignments_total{instance="a"}
        values: 9000+1x12 9320x17
      - series: process_start_time_seconds{instance="a"}
        values: -9000x30
      - series: chessboard_scope_revoked_assignments_total{instance="b"}
        values: 9000+1x12 9320x17
      - series: process_start_time_seconds{instance="b"}
        values: -9000x30
    promql_expr_test:
      - expr: *firing
        eval_time: 12m
        exp_samples: []
      - expr: *firing
        eval_time: 14m
        exp_samples:
          - labels: '{alertname="ChessboardMassRevocation", severity="page"}'
            value: 1
      - expr: *firing
        eval_time: 25m
        exp_samples: []

  - name: A worker revokes before its first scrape
    interval: 1m
    input_series:
      - series: up{job="pin-stream", instance="a"}
        values: 1x30
      - series: chessboard_scope_revoked_assignments_total{instance="a"}
        values: 800x30
      - series: process_start_time_seconds{instance="a"}
        values: 0x30
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
        exp_samples:
          - labels: '{alertname="ChessboardMassRevocation", severity="page"}'
            value: 1
      - expr: *firing
        eval_time: 11m
        exp_samples: []

  - name: Talent deletes 1,800 users and 11 companies, and blocks 100 users
    interval: 1m
    input_series:
      - series: up{job="pin-stream", instance="a"}
        values: 1x30
      - series: talent_sync_access_ended_total{instance="a", aggregate_type="User", status="Archived"}
        values: 0x1 1800x28
      - series: talent_sync_access_ended_total{instance="a", aggregate_type="User", status="Blocked"}
        values: 0x1 100x28
      - series: talent_sync_access_ended_total{instance="a", aggregate_type="Tenant", status="Archived"}
        values: 10x1 11x28
      - series: process_start_time_seconds{instance="a"}
        values: 0x30
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
        exp_samples: []
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - labels: '{alertname="TalentMassDeletion", severity="page", aggregate_type="User", status="Archived"}'
            value: 1
          - labels: '{alertname="TalentMassDeletion", severity="page", aggregate_type="Tenant", status="Archived"}'
            value: 1
      - expr: *firing
        eval_time: 15m
        exp_samples: []

  - name: Blocks and an archiving are not applied, and page until they are mended
    interval: 5m
    input_series:
      - series: up{job="pin-stream", instance="a"}
        values: 1x30
      - series: pin_stream_urgent_dead_letters{topology="talent-sync", topic="talent.identity.users.v1", code="IDENTITY_SYNC_COMPANY_NOT_FOUND"}
        values: 1x30
      - series: pin_stream_urgent_dead_letters{topology="orders", code="MALFORMED_EVENT"}
        values: 1x30
      - series: pin_stream_urgent_dead_letters{topology="talent-sync", topic="talent.identity.users.v1", code="MALFORMED_EVENT"}
        values: _x4 1x19 stale
      - series: pin_stream_urgent_dead_letters{topology="chessboard-scopes", code="IDENTITY_CHESSBOARD_SCOPE_MISSING"}
        values: _x4 1x19 stale
      - series: talent_sync_stale_blocks{instance="a"}
        values: 0x3 1x19 0x6
    promql_expr_test:
      - expr: *firing
        eval_time: 17m
        exp_samples: []
      - expr: *firing
        eval_time: 112m
        exp_samples:
          - labels: '{alertname="IdentityBlockNotApplied", severity="page", topology="talent-sync"}'
            value: 1
          - labels: '{alertname="IdentityBlockNotApplied", severity="page", topology="chessboard-scopes"}'
            value: 1
          - labels: '{alertname="TalentBlockStale", severity="page"}'
            value: 1
      - expr: *firing
        eval_time: 127m
        exp_samples: []

  - name: Redis can evict the gateway's keys
    interval: 1m
    input_series:
      - series: up{job="pin-stream", instance="a"}
        values: 1x9
      - series: pin_stream_evictable{instance="a", topology="gateway-users"}
        values: 0 1x8
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples:
          - labels: '{alertname="PinStreamEviction", severity="page", topology="gateway-users"}'
            value: 1

  - name: A gap opens, and is accepted
    interval: 1m
    input_series:
      - series: up{job="pin-stream", instance="a"}
        values: 1x9
      - series: pin_stream_open_gaps{instance="a", topology="talent-sync"}
        values: 0 2x2 0x5
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples:
          - labels: '{alertname="PinStreamGap", severity="page", topology="talent-sync"}'
            value: 1
      - expr: *firing
        eval_time: 5m
        exp_samples: []

  - name: Some events keep failing, and others are held behind them
    interval: 1m
    input_series:
      - series: up{job="pin-stream", instance="a"}
        values: 1x40
      - series: pin_stream_waiting_events{instance="a", topology="orders", code="TRY_FAILED"}
        values: 2x9 0x30
      - series: pin_stream_waiting_events{instance="a", topology="orders", code="EARLIER_EVENTS_FIRST"}
        values: 3x40
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
        exp_samples: []
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - labels: '{alertname="PinStreamTriesFail", severity="page", topology="orders"}'
            value: 1
      - expr: *firing
        eval_time: 31m
        exp_samples:
          - labels: '{alertname="PinStreamEventsHeld", severity="ticket", topology="orders"}'
            value: 1

  - name: Talent lifts one of PIN's blocks, long after some others
    interval: 5m
    input_series:
      - series: up{job="pin-stream", instance="a"}
        values: 1x30
      - series: talent_sync_local_blocks_lifted_total{instance="a"}
        values: 7x3 8x26
      - series: process_start_time_seconds{instance="a"}
        values: -9000x30
    promql_expr_test:
      - expr: *firing
        eval_time: 17m
        exp_samples: []
      - expr: *firing
        eval_time: 22m
        exp_samples: &lifted
          - labels: '{alertname="TalentLiftedLocalBlock", severity="ticket", team="care"}'
            value: 1
      - expr: *firing
        eval_time: 85m
        exp_samples: []

  - name: Talent lifts a block before the worker's first scrape
    interval: 1m
    input_series:
      - series: up{job="pin-stream", instance="a"}
        values: 1x5
      - series: talent_sync_local_blocks_lifted_total{instance="a"}
        values: 1x5
      - series: process_start_time_seconds{instance="a"}
        values: 0x5
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
        exp_samples: *lifted

  - name: An unsent event grows old, and two workers' ages do not add up
    interval: 1m
    input_series:
      - series: up{job="pin-stream", instance="a"}
        values: 1x30
      - series: pin_stream_outbox_age_seconds{instance="a", topic="users"}
        values: 50x3 110+60x5
      - series: pin_stream_outbox_age_seconds{instance="b", topic="users"}
        values: 50x3 110+60x5
    promql_expr_test:
      - expr: *firing
        eval_time: 3m
        exp_samples: []
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - labels: '{alertname="PinStreamOutboxOld", severity="page", topic="users"}'
            value: 1

  - name: Kafka is down at first, and then refuses a record
    interval: 1m
    input_series:
      - series: up{job="pin-stream", instance="a"}
        values: 1x30
      - series: pin_stream_relay_failing{instance="a", topic="users"}
        values: 1x30
      - series: pin_stream_dependency_up{instance="a", dependency="kafka"}
        values: 0 0 1x28
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
        exp_samples: []
      - expr: *firing
        eval_time: 4m
        exp_samples:
          - labels: '{alertname="PinStreamRecordRefused", severity="page", topic="users"}'
            value: 1

  - name: One worker dies, then the other leaves DNS
    interval: 1m
    input_series:
      - series: up{job="pin-stream", instance="a"}
        values: 1 0x30
      - series: up{job="pin-stream", instance="b"}
        values: 1x4 stale
      - series: pin_stream_lag_seconds{topology="talent-sync"}
        values: 0x4 stale
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
        exp_samples: []
      - expr: *firing
        eval_time: 7m
        exp_samples:
          - labels: '{alertname="PinStreamNoWorker", severity="page"}'
            value: 1

  - name: The gateway's own worker dies
    interval: 1m
    input_series:
      - series: up{job="pin-stream", instance="a"}
        values: 1x30
      - series: pin_stream_lag_seconds{instance="a", topology="talent-sync"}
        values: 0x30
      - series: pin_stream_lag_seconds{instance="b", topology="gateway-users"}
        values: 0x4 stale
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
        exp_samples: []
      - expr: *firing
        eval_time: 7m
        exp_samples:
          - labels: '{alertname="PinStreamTopologyUnread", severity="page", topology="gateway-users"}'
            value: 1

  - name: One topology halts, and another takes long to recover
    interval: 1m
    input_series:
      - series: up{job="pin-stream", instance="a"}
        values: 1x30
      - series: pin_stream_halted{topology="crm-users"}
        values: 0 1 1 0x20
      - series: pin_stream_recovering{topology="talent-sync"}
        values: 0 1x20
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples:
          - labels: '{alertname="PinStreamHalted", severity="page", topology="crm-users"}'
            value: 1
      - expr: *firing
        eval_time: 7m
        exp_samples:
          - labels: '{alertname="PinStreamRecoverySlow", severity="page", topology="talent-sync"}'
            value: 1

  - name: A timer stays overdue
    interval: 1m
    input_series:
      - series: up{job="pin-stream", instance="a"}
        values: 1x30
      - series: pin_stream_timer_overdue_seconds{topology="checkout"}
        values: 0+60x30
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples: []
      - expr: *firing
        eval_time: 8m
        exp_samples:
          - labels: '{alertname="PinStreamTimerOverdue", severity="page", topology="checkout"}'
            value: 1

  - name: One call keeps failing, and another is not made
    interval: 1m
    input_series:
      - series: up{job="pin-stream", instance="a"}
        values: 1x30
      - series: pin_stream_failing_calls{topology="orders", call="ship"}
        values: 0 1x30
      - series: pin_stream_call_age_seconds{topology="orders", call="ship"}
        values: 0+60x30
      - series: pin_stream_failing_calls{topology="orders", call="charge"}
        values: 0x30
      - series: pin_stream_call_age_seconds{topology="orders", call="charge"}
        values: 0+60x30
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples: []
      - expr: *firing
        eval_time: 8m
        exp_samples:
          - labels: '{alertname="PinStreamCallsFail", severity="ticket", topology="orders", call="ship"}'
            value: 1
          - labels: '{alertname="PinStreamCallOverdue", severity="page", topology="orders", call="charge"}'
            value: 1
