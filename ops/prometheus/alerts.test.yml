# promtool test rules alerts.test.yml
# Each case has a time at which its alert is quiet, and one at which it fires.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: one worker is enough, and none is not
    interval: 1m
    input_series:
      - {series: 'up{job="paynopay", instance="a"}', values: 1x10 0x10}
      - {series: 'up{job="paynopay", instance="b"}', values: 0x20}
    alert_rule_test:
      - {alertname: PaynopayNoWorker, eval_time: 10m, exp_alerts: []}
      - alertname: PaynopayNoWorker
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations: {summary: "No worker answers.", runbook: "docs/operations/runbook.md#paynopaynoworker"}

  - name: a restart passes, and a worker that stays down does not
    interval: 1m
    input_series:
      - {series: 'up{job="paynopay", instance="a"}', values: 1 0 0 1x7 0x10}
    alert_rule_test:
      - {alertname: PaynopayWorkerDown, eval_time: 2m, exp_alerts: []}
      - alertname: PaynopayWorkerDown
        eval_time: 14m
        exp_alerts:
          - exp_labels: {severity: ticket, job: paynopay, instance: a}
            exp_annotations: {summary: "Worker a does not answer.", runbook: "docs/operations/runbook.md#paynopayworkerdown"}

  - name: two restarts pass, and a third does not
    interval: 1m
    input_series:
      - {series: 'process_start_time_seconds{job="paynopay", instance="a"}', values: 0 0 100 100 200x5 600x5}
    alert_rule_test:
      - {alertname: PaynopayWorkerRestarting, eval_time: 9m, exp_alerts: []}
      - alertname: PaynopayWorkerRestarting
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: ticket, job: paynopay, instance: a}
            exp_annotations: {summary: "Worker a keeps restarting.", runbook: "docs/operations/runbook.md#paynopayworkerrestarting"}

  - name: a recovery of minutes passes, and a longer one does not
    interval: 1m
    input_series:
      - {series: 'paynopay_ready{job="paynopay", instance="a"}', values: 0x3 1x6 0x10}
    alert_rule_test:
      - {alertname: PaynopayWorkerNotReady, eval_time: 3m, exp_alerts: []}
      - alertname: PaynopayWorkerNotReady
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: page, job: paynopay, instance: a}
            exp_annotations: {summary: "Worker a is not ready.", runbook: "docs/operations/runbook.md#paynopayworkernotready"}

  - name: a partition may move to another worker, but not vanish
    interval: 1m
    input_series:
      - {series: 'paynopay_checkpoint_age_seconds{job="paynopay", instance="a", partition="0"}', values: 0x30}
      - {series: 'paynopay_checkpoint_age_seconds{job="paynopay", instance="a", partition="1"}', values: 0x3 stale}
      - {series: 'paynopay_checkpoint_age_seconds{job="paynopay", instance="b", partition="1"}', values: _x5 0x10 stale}
    alert_rule_test:
      - {alertname: PaynopayPartitionsWithoutWorker, eval_time: 14m, exp_alerts: []}
      - alertname: PaynopayPartitionsWithoutWorker
        eval_time: 21m
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations: {summary: "Partitions with no worker: 1.", runbook: "docs/operations/runbook.md#paynopaypartitionswithoutworker"}

  - name: a rebalance's fault passes, and an outage does not
    interval: 1m
    input_series:
      - {series: 'paynopay_faults_total{job="paynopay", instance="a", source="redis"}', values: 0 0 1x8 1+20x10}
    alert_rule_test:
      - {alertname: PaynopayServerFaults, eval_time: 6m, exp_alerts: []}
      - alertname: PaynopayServerFaults
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: page, source: redis}
            exp_annotations: {summary: "Workers keep losing redis.", runbook: "docs/operations/runbook.md#paynopayserverfaults"}

  - name: a burst passes, and a backlog across workers does not
    interval: 1m
    input_series:
      - {series: 'paynopay_lag_events{job="paynopay", instance="a", partition="0"}', values: 90000x3 1x6 6000x10}
      - {series: 'paynopay_lag_events{job="paynopay", instance="b", partition="1"}', values: 6000x21}
    alert_rule_test:
      - {alertname: PaynopayLag, eval_time: 3m, exp_alerts: []}
      - alertname: PaynopayLag
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations: {summary: "12k events are waiting.", runbook: "docs/operations/runbook.md#paynopaylag"}

  - name: one slow event in 200 passes, and one in 20 does not
    interval: 1m
    input_series:
      - {series: 'paynopay_event_to_commit_seconds_bucket{job="paynopay", instance="a", le="5.0"}', values: 0+199x19 3980+190x20}
      - {series: 'paynopay_event_to_commit_seconds_bucket{job="paynopay", instance="a", le="10.0"}', values: 0+200x40}
      - {series: 'paynopay_event_to_commit_seconds_bucket{job="paynopay", instance="a", le="+Inf"}', values: 0+200x40}
    alert_rule_test:
      - {alertname: PaynopaySlowDecisions, eval_time: 19m, exp_alerts: []}
      - alertname: PaynopaySlowDecisions
        eval_time: 36m
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations: {summary: "More than 1% of events take over 5 s.", runbook: "docs/operations/runbook.md#paynopayslowdecisions"}

  - name: seconds behind passes, and minutes does not
    interval: 1m
    input_series:
      - {series: 'paynopay_checkpoint_age_seconds{job="paynopay", instance="a", partition="0"}', values: 30x10 90+60x10}
    alert_rule_test:
      - {alertname: PaynopayCheckpointOld, eval_time: 10m, exp_alerts: []}
      - alertname: PaynopayCheckpointOld
        eval_time: 14m
        exp_alerts:
          - exp_labels: {severity: ticket, instance: a}
            exp_annotations: {summary: "Worker a is over a minute behind with Redis.", runbook: "docs/operations/runbook.md#paynopaycheckpointold"}

  - name: a shadow belongs in its own job
    interval: 1m
    input_series:
      - {series: 'paynopay_shadow_comparisons_total{job="paynopay-shadow", instance="b"}', values: 1x20}
      - {series: 'paynopay_shadow_comparisons_total{job="paynopay", instance="a"}', values: _x10 1x10}
    alert_rule_test:
      - {alertname: PaynopayShadowInLiveJob, eval_time: 9m, exp_alerts: []}
      - alertname: PaynopayShadowInLiveJob
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: ticket, instance: a}
            exp_annotations: {summary: "Shadow a is scraped as a live worker.", runbook: "docs/operations/runbook.md#paynopayshadowinlivejob"}

  - name: a quiet two hours pass, and three do not
    interval: 1m
    input_series:
      - {series: 'paynopay_events_total{job="paynopay", instance="a", result="applied"}', values: 0+5x9 50x200}
    alert_rule_test:
      - {alertname: PaynopayNoEvents, eval_time: 2h30m, exp_alerts: []}
      - alertname: PaynopayNoEvents
        eval_time: 3h15m
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations: {summary: "No event has been processed for hours.", runbook: "docs/operations/runbook.md#paynopaynoevents"}

  - name: a late override passes, and a single bad event does not
    interval: 1m
    input_series:
      - {series: 'paynopay_rejects_total{job="paynopay", instance="a", cause="no_open_review"}', values: 0+1x20}
      - {series: 'paynopay_rejects_total{job="paynopay", instance="a", cause="invalid"}', values: 0x10 1x10}
    alert_rule_test:
      - {alertname: PaynopayRejects, eval_time: 10m, exp_alerts: []}
      - alertname: PaynopayRejects
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: ticket, cause: invalid}
            exp_annotations: {summary: "Events were rejected as invalid.", runbook: "docs/operations/runbook.md#paynopayrejects"}

  - name: one reject in 200 passes, and one in 20 does not
    interval: 1m
    input_series:
      - {series: 'paynopay_events_total{job="paynopay", instance="a", result="applied"}', values: 0+1000x40}
      - {series: 'paynopay_events_total{job="paynopay", instance="a", result="rejected"}', values: 0+5x19 100+50x20}
    alert_rule_test:
      - {alertname: PaynopayManyRejects, eval_time: 19m, exp_alerts: []}
      - alertname: PaynopayManyRejects
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations: {summary: "More than 1% of events are being rejected.", runbook: "docs/operations/runbook.md#paynopaymanyrejects"}

  - name: reservations that are cleared pass, and those that stay do not
    interval: 1m
    input_series:
      - {series: 'paynopay_old_reservations{job="paynopay", instance="a"}', values: 4x20 0x9 3x40}
    alert_rule_test:
      - {alertname: PaynopayOldReservations, eval_time: 20m, exp_alerts: []}
      - alertname: PaynopayOldReservations
        eval_time: 62m
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations: {summary: "Items that the bank has neither posted nor closed: 3.", runbook: "docs/operations/runbook.md#paynopayoldreservations"}

  - name: a deadline's own moment passes, and a review left open does not
    interval: 1m
    input_series:
      - {series: 'paynopay_overdue_reviews{job="paynopay", instance="a"}', values: 9 9 0x8 2x10}
    alert_rule_test:
      - {alertname: PaynopayOverdueReviews, eval_time: 1m, exp_alerts: []}
      - alertname: PaynopayOverdueReviews
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations: {summary: "Reviews past their deadline: 2.", runbook: "docs/operations/runbook.md#paynopayoverduereviews"}

  - name: a halt is reported while it lasts, and so is its end
    interval: 1m
    input_series:
      - {series: 'paynopay_halted{job="paynopay", instance="a"}', values: 0x10 1x10 0x30}
    alert_rule_test:
      - {alertname: PaynopayHalted, eval_time: 10m, exp_alerts: []}
      - {alertname: PaynopayResumed, eval_time: 12m, exp_alerts: []}
      - alertname: PaynopayHalted
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations: {summary: "Payments into overdraft are halted.", runbook: "docs/operations/runbook.md#paynopayhalted"}
      - alertname: PaynopayResumed
        eval_time: 24m
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations: {summary: "A halt has ended.", runbook: "docs/operations/runbook.md#paynopayresumed"}
      - {alertname: PaynopayResumed, eval_time: 45m, exp_alerts: []}

  - name: one release without its signatures is reported
    interval: 1m
    input_series:
      - {series: 'paynopay_rejects_total{job="paynopay", instance="a", cause="unapproved"}', values: 0x10 4x10}
    alert_rule_test:
      - {alertname: PaynopayReleaseRefused, eval_time: 10m, exp_alerts: []}
      - alertname: PaynopayReleaseRefused
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: page, cause: unapproved}
            exp_annotations: {summary: "Workers refused a release as unapproved.", runbook: "docs/operations/runbook.md#paynopayreleaserefused"}

  - name: a switch passes, and a split that lasts does not
    interval: 1m
    input_series:
      - {series: 'paynopay_bundle_partitions{job="paynopay", instance="a", bundle_id="x"}', values: 4x40}
      - {series: 'paynopay_bundle_partitions{job="paynopay", instance="b", bundle_id="x"}', values: 4x15 stale}
      - {series: 'paynopay_bundle_partitions{job="paynopay", instance="b", bundle_id="y"}', values: _x16 4x24}
    alert_rule_test:
      - {alertname: PaynopayTwoBundlesLive, eval_time: 20m, exp_alerts: []}
      - alertname: PaynopayTwoBundlesLive
        eval_time: 27m
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations: {summary: "2 bundles are live at once.", runbook: "docs/operations/runbook.md#paynopaytwobundleslive"}

  - name: new accounts pass, and a single fault does not
    interval: 1m
    input_series:
      - {series: 'paynopay_fallbacks_total{job="paynopay", instance="a", cause="short_history"}', values: 0+1x20}
      - {series: 'paynopay_fallbacks_total{job="paynopay", instance="a", cause="rule_fault"}', values: 0x10 1x10}
    alert_rule_test:
      - {alertname: PaynopayDecisionFaults, eval_time: 10m, exp_alerts: []}
      - alertname: PaynopayDecisionFaults
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: ticket, cause: rule_fault}
            exp_annotations: {summary: "Items went to the fallback after a rule_fault.", runbook: "docs/operations/runbook.md#paynopaydecisionfaults"}

  - name: running on rules alone passes, and a silent model does not
    interval: 1m
    input_series:
      - {series: 'paynopay_decisions_total{job="paynopay", instance="a", decided_by="funds"}', values: 0+9000x70}
      - {series: 'paynopay_decisions_total{job="paynopay", instance="a", decided_by="fallback"}', values: 0+20x70}
      - {series: 'paynopay_fallbacks_total{job="paynopay", instance="a", cause="no_model"}', values: 0+18x29 540x40}
      - {series: 'paynopay_fallbacks_total{job="paynopay", instance="a", cause="short_history"}', values: 0+2x29 60+20x40}
    alert_rule_test:
      - {alertname: PaynopayManyFallbacks, eval_time: 29m, exp_alerts: []}
      - alertname: PaynopayManyFallbacks
        eval_time: 55m
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations: {summary: "The fallback is deciding over a quarter of what the model should.", runbook: "docs/operations/runbook.md#paynopaymanyfallbacks"}

  - name: a pay day's swing passes, and a lasting move does not
    interval: 1m
    input_series:
      - {series: 'paynopay_drift_psi{job="paynopay", instance="a", feature="probability"}', values: 0.4x179 0.2x59 0.3x400}
    alert_rule_test:
      - {alertname: PaynopayDrift, eval_time: 2h59m, exp_alerts: []}
      - alertname: PaynopayDrift
        eval_time: 10h5m
        exp_alerts:
          - exp_labels: {severity: ticket, feature: probability}
            exp_annotations: {summary: "probability has moved from the training data.", runbook: "docs/operations/runbook.md#paynopaydrift"}

  - name: a feed that always repeats a tenth passes, and a jump does not
    interval: 1m
    input_series:
      - {series: 'paynopay_events_total{job="paynopay", instance="a", result="applied"}', values: 0+90x200}
      - {series: 'paynopay_events_total{job="paynopay", instance="a", result="repeat"}', values: 0+10x150 1560+60x49}
    alert_rule_test:
      - {alertname: PaynopayManyRepeats, eval_time: 150m, exp_alerts: []}
      - alertname: PaynopayManyRepeats
        eval_time: 170m
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations: {summary: "The share of events that are repeats has jumped.", runbook: "docs/operations/runbook.md#paynopaymanyrepeats"}

  - name: one lapsed reservation is a ticket
    interval: 1m
    input_series:
      - {series: 'paynopay_lapsed_reservations_total{job="paynopay", instance="a"}', values: 0x10 1x10}
    alert_rule_test:
      - {alertname: PaynopayLapsedReservations, eval_time: 9m, exp_alerts: []}
      - alertname: PaynopayLapsedReservations
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations: {summary: "Reservations have lapsed with no posting or closure.", runbook: "docs/operations/runbook.md#paynopaylapsedreservations"}

  - name: another reject does not page, and one internal error does
    interval: 1m
    input_series:
      - {series: 'paynopay_rejects_total{job="paynopay", instance="a", cause="invalid"}', values: 0+1x20}
      - {series: 'paynopay_rejects_total{job="paynopay", instance="a", cause="internal_error"}', values: 0x10 1x10}
    alert_rule_test:
      - {alertname: PaynopayInternalError, eval_time: 9m, exp_alerts: []}
      - alertname: PaynopayInternalError
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations: {summary: "The engine failed on an event, and rejected it.", runbook: "docs/operations/runbook.md#paynopayinternalerror"}

  - name: one rule that fails is a ticket, also on a covered item
    interval: 1m
    input_series:
      - {series: 'paynopay_rule_faults_total{job="paynopay", instance="a"}', values: 0x10 1x10}
    alert_rule_test:
      - {alertname: PaynopayRuleFaults, eval_time: 9m, exp_alerts: []}
      - alertname: PaynopayRuleFaults
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations: {summary: "Items were decided without a rule that could not be applied.", runbook: "docs/operations/runbook.md#paynopayrulefaults"}

  - name: a bank with no connector is not paged, and one whose connector has gone is
    interval: 1m
    input_series:
      - {series: 'up{job="paynopay-connect", instance="a"}', values: _x5 1x5 stale}
    alert_rule_test:
      - {alertname: PaynopayNoConnector, eval_time: 4m, exp_alerts: []}
      - alertname: PaynopayNoConnector
        eval_time: 14m
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations: {summary: "No connector answers.", runbook: "docs/operations/runbook.md#paynopaynoconnector"}

  - name: a connector's restart passes, and one that stays down does not
    interval: 1m
    input_series:
      - {series: 'up{job="paynopay-connect", instance="a"}', values: 1 0 0 1x7 0x10}
    alert_rule_test:
      - {alertname: PaynopayConnectorDown, eval_time: 2m, exp_alerts: []}
      - alertname: PaynopayConnectorDown
        eval_time: 14m
        exp_alerts:
          - exp_labels: {severity: ticket, job: paynopay-connect, instance: a}
            exp_annotations: {summary: "Connector a does not answer, or keeps restarting.", runbook: "docs/operations/runbook.md#paynopayconnectordown"}

  - name: a rebalance passes, and a wait for the registry does not
    interval: 1m
    input_series:
      - {series: 'paynopay_connect_ready{job="paynopay-connect", instance="a"}', values: 1 1 0 1x7 0x10}
    alert_rule_test:
      - {alertname: PaynopayConnectorNotReady, eval_time: 3m, exp_alerts: []}
      - alertname: PaynopayConnectorNotReady
        eval_time: 14m
        exp_alerts:
          - exp_labels: {severity: page, job: paynopay-connect, instance: a}
            exp_annotations: {summary: "Connector a is not ready.", runbook: "docs/operations/runbook.md#paynopayconnectornotready"}

  - name: a backlog pages, and so do a few messages that are held up
    interval: 1m
    input_series:
      - {series: 'paynopay_connect_lag_messages{job="paynopay-connect", topic="ledger", partition="0"}', values: 50x10 20000x10}
      - {series: 'paynopay_connect_held_seconds{job="paynopay-connect", topic="clearing", partition="0"}', values: 2x10 70+60x10}
    alert_rule_test:
      - {alertname: PaynopayConnectorBehind, eval_time: 10m, exp_alerts: []}
      - alertname: PaynopayConnectorBehind
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: page, topic: ledger}
            exp_annotations: {summary: "The connector is behind on ledger.", runbook: "docs/operations/runbook.md#paynopayconnectorbehind"}
          - exp_labels: {severity: page, topic: clearing}
            exp_annotations: {summary: "The connector is behind on clearing.", runbook: "docs/operations/runbook.md#paynopayconnectorbehind"}

  - name: messages may be passed over, but not one may be unmapped
    interval: 1m
    input_series:
      - {series: 'paynopay_connect_messages_total{job="paynopay-connect", topic="clearing", result="filtered"}', values: 0+100x20}
      - {series: 'paynopay_connect_messages_total{job="paynopay-connect", topic="clearing", result="unmapped"}', values: 0x10 1x10}
    alert_rule_test:
      - {alertname: PaynopayUnmapped, eval_time: 10m, exp_alerts: []}
      - alertname: PaynopayUnmapped
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: page, topic: clearing}
            exp_annotations: {summary: "Messages of clearing could not be mapped.", runbook: "docs/operations/runbook.md#paynopayunmapped"}

  - name: postings may fall silent at night, but not while items are decided
    interval: 1m
    input_series:
      - {series: 'paynopay_connect_silent_seconds{job="paynopay-connect", topic="ledger", type="posting"}', values: 0+60x60}
      - {series: 'paynopay_decisions_total{job="paynopay"}', values: 7x40 8+1x20}
    alert_rule_test:
      - {alertname: PaynopayPostingsSilent, eval_time: 39m, exp_alerts: []}
      - alertname: PaynopayPostingsSilent
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: page, topic: ledger}
            exp_annotations: {summary: "Items are being decided, and ledger has had no posting for 15 minutes.", runbook: "docs/operations/runbook.md#paynopaypostingssilent"}

  - name: any source that is silent for a day is looked into
    interval: 1m
    input_series:
      - {series: 'paynopay_connect_silent_seconds{job="paynopay-connect", topic="clearing", type="debit_request"}', values: 86000+60x20}
    alert_rule_test:
      - {alertname: PaynopaySourceSilent, eval_time: 5m, exp_alerts: []}
      - alertname: PaynopaySourceSilent
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: ticket, topic: clearing}
            exp_annotations: {summary: "clearing has given no event for a day.", runbook: "docs/operations/runbook.md#paynopaysourcesilent"}

  - name: one late batch of postings passes, and a feed that stays behind does not
    interval: 1m
    input_series:
      - {series: 'paynopay_connect_overdue_requests_total{job="paynopay-connect"}', values: 0 0 3x18 4+5x10}
    alert_rule_test:
      - {alertname: PaynopayPostingsLate, eval_time: 7m, exp_alerts: []}
      - alertname: PaynopayPostingsLate
        eval_time: 29m
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations: {summary: "Requests with no balance are being decided ahead of their postings.", runbook: "docs/operations/runbook.md#paynopaypostingslate"}

  - name: one copy of the API that is not ready is a ticket, and all of them a page
    interval: 1m
    input_series:
      - {series: 'up{job="paynopay-api", instance="a"}', values: 1x20}
      - {series: 'up{job="paynopay-api", instance="b"}', values: 1x20}
      - {series: 'paynopay_api_ready{job="paynopay-api", instance="a"}', values: 1x4 0x15}
      - {series: 'paynopay_api_ready{job="paynopay-api", instance="b"}', values: 1x14 0x5}
    alert_rule_test:
      - {alertname: PaynopayApiDown, eval_time: 6m, exp_alerts: []}
      - alertname: PaynopayApiDown
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: ticket, job: paynopay-api, instance: a}
            exp_annotations: {summary: "API a is down or not ready, or keeps restarting.", runbook: "docs/operations/runbook.md#paynopayapidown"}
      - {alertname: PaynopayNoApi, eval_time: 14m, exp_alerts: []}
      - alertname: PaynopayNoApi
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations: {summary: "No copy of the API is ready.", runbook: "docs/operations/runbook.md#paynopaynoapi"}

  - name: a short stall that callers retry through pages nobody, and a lasting one does
    interval: 1m
    input_series:
      - {series: 'paynopay_api_calls_total{job="paynopay-api", status="200"}', values: 0+1000x30}
      - {series: 'paynopay_api_calls_total{job="paynopay-api", status="504"}', values: 0x4 600x14 700+100x10}
    alert_rule_test:
      - {alertname: PaynopayApiUnanswered, eval_time: 8m, exp_alerts: []}
      - alertname: PaynopayApiUnanswered
        eval_time: 26m
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations: {summary: "More than 1% of calls to the API get no answer.", runbook: "docs/operations/runbook.md#paynopayapiunanswered"}

  - name: a caller whose token is unknown is looked into
    interval: 1m
    input_series:
      - {series: 'paynopay_api_calls_total{job="paynopay-api", status="401"}', values: 0 3x9 10+10x10}
    alert_rule_test:
      - {alertname: PaynopayApiRefusals, eval_time: 10m, exp_alerts: []}
      - alertname: PaynopayApiRefusals
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: ticket, status: "401"}
            exp_annotations: {summary: "The API is refusing calls with 401.", runbook: "docs/operations/runbook.md#paynopayapirefusals"}

  - name: a console may restart and catch up, but not stay down or behind
    interval: 1m
    input_series:
      - {series: 'up{job="paynopay-console", instance="c"}', values: 1 0 0 1x26 0x10}
      - {series: 'paynopay_console_up_to_date{job="paynopay-console", instance="c"}', values: 1 _ _ 0x26}
    alert_rule_test:
      - {alertname: PaynopayConsoleOutOfDate, eval_time: 15m, exp_alerts: []}
      - alertname: PaynopayConsoleOutOfDate
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: ticket, job: paynopay-console, instance: c}
            exp_annotations: {summary: "Console c is out of date.", runbook: "docs/operations/runbook.md#paynopayconsoleoutofdate"}
      - {alertname: PaynopayConsoleDown, eval_time: 6m, exp_alerts: []}
      - alertname: PaynopayConsoleDown
        eval_time: 36m
        exp_alerts:
          - exp_labels: {severity: page, job: paynopay-console, instance: c}
            exp_annotations: {summary: "Console c does not answer.", runbook: "docs/operations/runbook.md#paynopayconsoledown"}
