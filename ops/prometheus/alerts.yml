# Every series of a worker is taken from job="paynopay", so that a shadow pages nobody.
# docs/operations/runbook.md says what to do about each alert, and alerts.test.yml tests it.
groups:
  - name: paynopay-service
    rules:
      - alert: PaynopayNoWorker
        expr: absent(up{job="paynopay"} == 1)
        for: 1m
        labels: {severity: page}
        annotations:
          summary: No worker answers.
          runbook: docs/operations/runbook.md#paynopaynoworker

      - alert: PaynopayWorkerDown
        expr: up{job="paynopay"} == 0
        for: 2m
        labels: {severity: ticket}
        annotations:
          summary: "Worker {{ $labels.instance }} does not answer."
          runbook: docs/operations/runbook.md#paynopayworkerdown

      - alert: PaynopayWorkerRestarting
        expr: changes(process_start_time_seconds{job="paynopay"}[15m]) >= 3
        labels: {severity: ticket}
        annotations:
          summary: "Worker {{ $labels.instance }} keeps restarting."
          runbook: docs/operations/runbook.md#paynopayworkerrestarting

      - alert: PaynopayWorkerNotReady
        expr: paynopay_ready{job="paynopay"} == 0
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "Worker {{ $labels.instance }} is not ready."
          runbook: docs/operations/runbook.md#paynopayworkernotready

      - alert: PaynopayPartitionsWithoutWorker
        expr: |
          count(
            group by (partition) (last_over_time(paynopay_checkpoint_age_seconds{job="paynopay"}[1d]))
            unless group by (partition) (paynopay_checkpoint_age_seconds{job="paynopay"})
          )
        for: 3m
        labels: {severity: page}
        annotations:
          summary: "Partitions with no worker: {{ $value }}."
          runbook: docs/operations/runbook.md#paynopaypartitionswithoutworker

      - alert: PaynopayServerFaults
        expr: sum by (source) (increase(paynopay_faults_total{job="paynopay"}[5m])) > 5
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "Workers keep losing {{ $labels.source }}."
          runbook: docs/operations/runbook.md#paynopayserverfaults

      - alert: PaynopayLag
        expr: sum(paynopay_lag_events{job="paynopay"}) > 10000
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "{{ $value | humanize }} events are waiting."
          runbook: docs/operations/runbook.md#paynopaylag

      - alert: PaynopaySlowDecisions
        expr: |
          histogram_quantile(
            0.99, sum by (le) (rate(paynopay_event_to_commit_seconds_bucket{job="paynopay"}[5m]))
          ) > 5
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: More than 1% of events take over 5 s.
          runbook: docs/operations/runbook.md#paynopayslowdecisions

      - alert: PaynopayCheckpointOld
        expr: max by (instance) (paynopay_checkpoint_age_seconds{job="paynopay"}) > 60
        for: 2m
        labels: {severity: ticket}
        annotations:
          summary: "Worker {{ $labels.instance }} is over a minute behind with Redis."
          runbook: docs/operations/runbook.md#paynopaycheckpointold

      - alert: PaynopayShadowInLiveJob
        expr: group by (instance) (paynopay_shadow_comparisons_total{job="paynopay"})
        labels: {severity: ticket}
        annotations:
          summary: "Shadow {{ $labels.instance }} is scraped as a live worker."
          runbook: docs/operations/runbook.md#paynopayshadowinlivejob

  - name: paynopay-feed
    rules:
      - alert: PaynopayNoEvents
        expr: sum(increase(paynopay_events_total{job="paynopay"}[1h])) == 0
        for: 2h
        labels: {severity: ticket}
        annotations:
          summary: No event has been processed for hours.
          runbook: docs/operations/runbook.md#paynopaynoevents

      - alert: PaynopayRejects
        expr: |
          sum by (cause) (
            increase(paynopay_rejects_total{job="paynopay", cause!~"no_open_review|bundle_unusable|unapproved|internal_error"}[15m])
          ) > 0
        labels: {severity: ticket}
        annotations:
          summary: "Events were rejected as {{ $labels.cause }}."
          runbook: docs/operations/runbook.md#paynopayrejects

      - alert: PaynopayManyRejects
        expr: |
          sum(increase(paynopay_events_total{job="paynopay", result="rejected"}[10m])) > 20
          and
          sum(rate(paynopay_events_total{job="paynopay", result="rejected"}[10m]))
            / sum(rate(paynopay_events_total{job="paynopay"}[10m])) > 0.01
        for: 5m
        labels: {severity: page}
        annotations:
          summary: More than 1% of events are being rejected.
          runbook: docs/operations/runbook.md#paynopaymanyrejects

      - alert: PaynopayManyRepeats
        expr: |
          sum(increase(paynopay_events_total{job="paynopay", result="repeat"}[15m])) > 20
          and
          sum(rate(paynopay_events_total{job="paynopay", result="repeat"}[15m]))
            / sum(rate(paynopay_events_total{job="paynopay"}[15m]))
          > 0.01 + 2 * (
            sum(rate(paynopay_events_total{job="paynopay", result="repeat"}[1d] offset 1h))
              / (sum(rate(paynopay_events_total{job="paynopay"}[1d] offset 1h)) > 0)
            or vector(0)
          )
        labels: {severity: ticket}
        annotations:
          summary: The share of events that are repeats has jumped.
          runbook: docs/operations/runbook.md#paynopaymanyrepeats

      - alert: PaynopayLapsedReservations
        expr: sum(increase(paynopay_lapsed_reservations_total{job="paynopay"}[1h])) > 0
        labels: {severity: ticket}
        annotations:
          summary: Reservations have lapsed with no posting or closure.
          runbook: docs/operations/runbook.md#paynopaylapsedreservations

      - alert: PaynopayOldReservations
        expr: sum(paynopay_old_reservations{job="paynopay"}) > 0
        for: 30m
        labels: {severity: ticket}
        annotations:
          summary: "Items that the bank has neither posted nor closed: {{ $value }}."
          runbook: docs/operations/runbook.md#paynopayoldreservations

  - name: paynopay-decisions
    rules:
      - alert: PaynopayInternalError
        expr: sum(increase(paynopay_rejects_total{job="paynopay", cause="internal_error"}[15m])) > 0
        labels: {severity: page}
        annotations:
          summary: The engine failed on an event, and rejected it.
          runbook: docs/operations/runbook.md#paynopayinternalerror

      - alert: PaynopayOverdueReviews
        expr: sum(paynopay_overdue_reviews{job="paynopay"}) > 0
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "Reviews past their deadline: {{ $value }}."
          runbook: docs/operations/runbook.md#paynopayoverduereviews

      - alert: PaynopayHalted
        expr: max(paynopay_halted{job="paynopay"}) > 0
        labels: {severity: page}
        annotations:
          summary: "Payments into overdraft are halted."
          runbook: docs/operations/runbook.md#paynopayhalted

      - alert: PaynopayResumed
        expr: |
          max(paynopay_halted{job="paynopay"}) == 0
          and max(max_over_time(paynopay_halted{job="paynopay"}[15m])) > 0
        labels: {severity: ticket}
        annotations:
          summary: "A halt has ended."
          runbook: docs/operations/runbook.md#paynopayresumed

      - alert: PaynopayReleaseRefused
        expr: |
          sum by (cause) (
            increase(paynopay_rejects_total{job="paynopay", cause=~"bundle_unusable|unapproved"}[15m])
          ) > 0
        labels: {severity: page}
        annotations:
          summary: "Workers refused a release as {{ $labels.cause }}."
          runbook: docs/operations/runbook.md#paynopayreleaserefused

      - alert: PaynopayTwoBundlesLive
        expr: count(group by (bundle_id) (paynopay_bundle_partitions{job="paynopay"})) > 1
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $value }} bundles are live at once."
          runbook: docs/operations/runbook.md#paynopaytwobundleslive

      - alert: PaynopayDecisionFaults
        expr: |
          sum by (cause) (
            increase(paynopay_fallbacks_total{job="paynopay", cause=~"scoring_fault|rule_fault"}[15m])
          ) > 0
        labels: {severity: ticket}
        annotations:
          summary: "Items went to the fallback after a {{ $labels.cause }}."
          runbook: docs/operations/runbook.md#paynopaydecisionfaults

      - alert: PaynopayRuleFaults
        expr: sum(increase(paynopay_rule_faults_total{job="paynopay"}[15m])) > 0
        labels: {severity: ticket}
        annotations:
          summary: Items were decided without a rule that could not be applied.
          runbook: docs/operations/runbook.md#paynopayrulefaults

      - alert: PaynopayManyFallbacks
        expr: |
          sum(increase(paynopay_fallbacks_total{job="paynopay", cause!="no_model"}[30m])) > 20
          and
          sum(rate(paynopay_fallbacks_total{job="paynopay", cause!="no_model"}[30m]))
            / sum(rate(paynopay_decisions_total{job="paynopay", decided_by=~"model|fallback"}[30m])) > 0.25
        for: 10m
        labels: {severity: page}
        annotations:
          summary: The fallback is deciding over a quarter of what the model should.
          runbook: docs/operations/runbook.md#paynopaymanyfallbacks

      - alert: PaynopayDrift
        expr: avg by (feature) (paynopay_drift_psi{job="paynopay"}) > 0.25
        for: 6h
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.feature }} has moved from the training data."
          runbook: docs/operations/runbook.md#paynopaydrift

  - name: paynopay-connect
    rules:
      - alert: PaynopayNoConnector
        expr: count(last_over_time(up{job="paynopay-connect"}[1d])) unless count(up{job="paynopay-connect"} == 1)
        for: 1m
        labels: {severity: page}
        annotations:
          summary: No connector answers.
          runbook: docs/operations/runbook.md#paynopaynoconnector

      - alert: PaynopayConnectorDown
        expr: up{job="paynopay-connect"} == 0 or changes(process_start_time_seconds{job="paynopay-connect"}[15m]) >= 3
        for: 2m
        labels: {severity: ticket}
        annotations:
          summary: "Connector {{ $labels.instance }} does not answer, or keeps restarting."
          runbook: docs/operations/runbook.md#paynopayconnectordown

      - alert: PaynopayConnectorNotReady
        expr: avg_over_time(paynopay_connect_ready{job="paynopay-connect"}[2m]) < 0.5
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "Connector {{ $labels.instance }} is not ready."
          runbook: docs/operations/runbook.md#paynopayconnectornotready

      - alert: PaynopayConnectorBehind
        expr: |
          sum by (topic) (paynopay_connect_lag_messages{job="paynopay-connect"}) > 10000
          or max by (topic) (paynopay_connect_held_seconds{job="paynopay-connect"}) > 60
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "The connector is behind on {{ $labels.topic }}."
          runbook: docs/operations/runbook.md#paynopayconnectorbehind

      - alert: PaynopayPostingsSilent
        expr: |
          min by (topic) (paynopay_connect_silent_seconds{job="paynopay-connect", type="posting"}) > 900
          and on() sum(increase(paynopay_decisions_total{job="paynopay"}[15m])) > 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "Items are being decided, and {{ $labels.topic }} has had no posting for 15 minutes."
          runbook: docs/operations/runbook.md#paynopaypostingssilent

      - alert: PaynopaySourceSilent
        expr: min by (topic) (paynopay_connect_silent_seconds{job="paynopay-connect"}) > 86400
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.topic }} has given no event for a day."
          runbook: docs/operations/runbook.md#paynopaysourcesilent

      - alert: PaynopayPostingsLate
        expr: sum(increase(paynopay_connect_overdue_requests_total{job="paynopay-connect"}[5m])) > 0
        for: 5m
        labels: {severity: page}
        annotations:
          summary: Requests with no balance are being decided ahead of their postings.
          runbook: docs/operations/runbook.md#paynopaypostingslate

      - alert: PaynopayUnmapped
        expr: sum by (topic) (increase(paynopay_connect_messages_total{job="paynopay-connect", result="unmapped"}[15m])) > 0
        labels: {severity: page}
        annotations:
          summary: "Messages of {{ $labels.topic }} could not be mapped."
          runbook: docs/operations/runbook.md#paynopayunmapped

  - name: paynopay-api
    rules:
      - alert: PaynopayNoApi
        expr: count(last_over_time(up{job="paynopay-api"}[1d])) unless count(paynopay_api_ready{job="paynopay-api"} == 1)
        for: 1m
        labels: {severity: page}
        annotations:
          summary: No copy of the API is ready.
          runbook: docs/operations/runbook.md#paynopaynoapi

      - alert: PaynopayApiDown
        expr: up{job="paynopay-api"} == 0 or paynopay_api_ready{job="paynopay-api"} == 0 or changes(process_start_time_seconds{job="paynopay-api"}[15m]) >= 3
        for: 2m
        labels: {severity: ticket}
        annotations:
          summary: "API {{ $labels.instance }} is down or not ready, or keeps restarting."
          runbook: docs/operations/runbook.md#paynopayapidown

      - alert: PaynopayApiUnanswered
        expr: |
          sum(increase(paynopay_api_calls_total{job="paynopay-api", status=~"503|504"}[2m])) > 10
          and
          sum(rate(paynopay_api_calls_total{job="paynopay-api", status=~"503|504"}[2m]))
            / sum(rate(paynopay_api_calls_total{job="paynopay-api"}[2m])) > 0.01
        for: 3m
        labels: {severity: page}
        annotations:
          summary: More than 1% of calls to the API get no answer.
          runbook: docs/operations/runbook.md#paynopayapiunanswered

      - alert: PaynopayApiRefusals
        expr: sum by (status) (increase(paynopay_api_calls_total{job="paynopay-api", status=~"400|401|429"}[15m])) > 20
        labels: {severity: ticket}
        annotations:
          summary: "The API is refusing calls with {{ $labels.status }}."
          runbook: docs/operations/runbook.md#paynopayapirefusals

  - name: paynopay-console
    rules:
      - alert: PaynopayConsoleDown
        expr: up{job="paynopay-console"} == 0
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "Console {{ $labels.instance }} does not answer."
          runbook: docs/operations/runbook.md#paynopayconsoledown

      - alert: PaynopayConsoleOutOfDate
        expr: paynopay_console_up_to_date{job="paynopay-console"} == 0
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "Console {{ $labels.instance }} is out of date."
          runbook: docs/operations/runbook.md#paynopayconsoleoutofdate
