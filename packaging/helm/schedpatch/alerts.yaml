# A Prometheus rule file. The chart puts it into its PrometheusRule.
groups:
  - name: schedpatch
    rules:
      - alert: SchedpatchSchedulingBlocked
        expr: max(schedpatch_scheduling_blocked) > 0 or max(schedpatch_pods_failing) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Pods cannot be placed on account of the scheduler's config.
          description: Run `kubectl schedpatch doctor`, and delete or mend the patch that it names.
      - alert: SchedpatchExtenderFailing
        expr: min by (url) (schedpatch_extender_working) == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: The extender {{ $labels.url }} is failing.
          description: Pods wait for it, or are placed without it. `kubectl describe schedulerpatches` says which.
      - alert: SchedpatchNodesOutOfStep
        expr: >-
          count(count by (digest) (schedpatch_patches_info)) > 1
          or (min(schedpatch_in_sync) == 0 unless max(schedpatch_scheduling_blocked) > 0)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A control-plane node does not have the patches that it should.
          description: Placement would change if the lead moved. Run `kubectl schedpatch status`.
      - alert: SchedpatchPatchRolledBack
        expr: >-
          count(schedpatch_resource_state{state="RolledBack"}) or sum(increase(schedpatch_rollbacks_total[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A change to the scheduler failed, and was rolled back.
          description: Run `kubectl schedpatch status` for the reason, and correct or revert the patch.
      - alert: SchedpatchAgentMissing
        expr: max by (agent) (schedpatch_agent_running) == 0 or absent(schedpatch_in_sync)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No schedpatch agent is seen on {{ or $labels.agent "any node" }}.
          description: Nothing checks or removes the patches there. If its pod is Pending, run `kubectl schedpatch rescue`.
