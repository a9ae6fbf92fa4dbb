groups:
  - name: meshwright
    rules:
      - alert: MeshwrightHasNoLeader
        expr: absent(leader_election_master_status{name=~"meshwright.*"} == 1)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No replica is writing. Look at the pods and their /readyz.
      - alert: MeshwrightCannotSeeTheCluster
        expr: max(meshwright_readiness_faults) > 0
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: A watch is down or forbidden. /readyz names it.
      - alert: MeshwrightParentsFailing
        expr: max by (controller) (meshwright_parents_failing) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.controller }} has parents with errors. Run meshwright status."
      - alert: MeshwrightConflicts
        expr: max by (controller) (meshwright_conflicts) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "An object or host of {{ $labels.controller }} is contested. Run meshwright status."
      - alert: MeshwrightConstantDrift
        expr: sum by (controller) (increase(meshwright_drift_repairs_total[30m])) > 20
        labels: { severity: warning }
        annotations:
          summary: "Something keeps changing the objects of {{ $labels.controller }}. The log names them."
      - alert: MeshwrightCertificateExpiring
        expr: min by (controller) (meshwright_certificate_expiry_timestamp_seconds) - time() < 14 * 86400
        labels: { severity: warning }
        annotations:
          summary: "A certificate of {{ $labels.controller }} expires within 14 days. Run meshwright status."
      - alert: MeshwrightIPListStale
        expr: max(meshwright_ip_list_age_seconds) > 6 * 3600
        labels: { severity: warning }
        annotations:
          summary: An IP list has not been fetched for 6 hours. The last good one is in force.
