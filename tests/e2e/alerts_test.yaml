# For `promtool test rules`. Each fault begins after 5 minutes.
rule_files: [../../packaging/helm/schedpatch/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a healthy control plane, which takes a change one node at a time
    interval: 1m
    input_series:
      - {series: 'schedpatch_in_sync{node="a"}', values: 1x5 0x3 1x40}
      - {series: 'schedpatch_scheduling_blocked{node="a"}', values: 0x50}
      - {series: 'schedpatch_pods_failing{node="a"}', values: 0x50}
      - {series: 'schedpatch_extender_working{node="a",url="http://x"}', values: 1x50}
      - {series: 'schedpatch_rollbacks_total{node="a"}', values: 2x50}
      - {series: 'schedpatch_resource_state{node="a",name="r",state="Applied"}', values: 1x50}
      - {series: 'schedpatch_agent_running{node="a",agent="b"}', values: 1x5 0 1x44}
      - {series: 'schedpatch_patches_info{node="a",digest="new"}', values: 1x50}
      - {series: 'schedpatch_patches_info{node="b",digest="old"}', values: 1x8 stale}
      - {series: 'schedpatch_patches_info{node="b",digest="new"}', values: _x9 1x40}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[45m])
        eval_time: 45m
        exp_samples: []

  - name: every fault at once
    interval: 1m
    input_series:
      - {series: 'schedpatch_in_sync{node="a"}', values: 1x30}
      - {series: 'schedpatch_scheduling_blocked{node="a"}', values: 0x4 1x25}
      - {series: 'schedpatch_extender_working{node="a",url="http://x"}', values: 1x4 0x25}
      - {series: 'schedpatch_extender_working{node="b",url="http://x"}', values: 1x30}
      - {series: 'schedpatch_rollbacks_total{node="a"}', values: 0x4 1x25}
      - {series: 'schedpatch_agent_running{node="a",agent="c"}', values: 1x4 0x25}
      - {series: 'schedpatch_patches_info{node="a",digest="new"}', values: _x5 1x25}
      - {series: 'schedpatch_patches_info{node="b",digest="old"}', values: 1x30}
    promql_expr_test:
      - expr: sum without (alertstate) (ALERTS{alertstate="firing"})
        eval_time: 21m
        exp_samples:
          - {labels: '{alertname="SchedpatchSchedulingBlocked",severity="critical"}', value: 1}
          - {labels: '{alertname="SchedpatchExtenderFailing",severity="warning",url="http://x"}', value: 1}
          - {labels: '{alertname="SchedpatchNodesOutOfStep",severity="warning"}', value: 1}
          - {labels: '{alertname="SchedpatchPatchRolledBack",severity="warning"}', value: 1}
          - {labels: '{alertname="SchedpatchAgentMissing",severity="warning",agent="c"}', value: 1}

  - name: the other sign of each fault
    interval: 1m
    input_series:
      - {series: 'schedpatch_in_sync{node="a"}', values: 1x4 0x25}
      - {series: 'schedpatch_pods_failing{node="a"}', values: 0x4 3x25}
      - {series: 'schedpatch_resource_state{node="a",name="r",state="RolledBack"}', values: _x5 1x25}
    promql_expr_test:
      - expr: sum by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 21m
        exp_samples:
          - {labels: '{alertname="SchedpatchSchedulingBlocked"}', value: 1}
          - {labels: '{alertname="SchedpatchNodesOutOfStep"}', value: 1}
          - {labels: '{alertname="SchedpatchPatchRolledBack"}', value: 1}

  - name: no agent at all
    interval: 1m
    input_series:
      - {series: 'schedpatch_in_sync{node="a"}', values: 1x4 stale}
    alert_rule_test:
      - alertname: SchedpatchAgentMissing
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: No schedpatch agent is seen on any node.
              description: Nothing checks or removes the patches there. If its pod is Pending, run `kubectl schedpatch rescue`.
