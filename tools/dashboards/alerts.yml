# Prometheus's alert rules for ckptd. They work under any job name.
groups:
  - name: ckptd
    rules:
      - alert: CkptdDown
        expr: ckptd_up == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "ckptd on {{ $labels.instance }} does not answer"
          description: Checkpoints are not paced. The exporter's journal has the cause.

      - alert: CkptdExporterDown
        expr: up == 0 and on (job, instance) last_over_time(ckptd_up[1d])
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "ckptd-exporter on {{ $labels.instance }} cannot be scraped"
          description: No other alert can fire for this host. See systemctl status ckptd-exporter.

      - alert: CkptdCriticalAlert
        expr: ckptd_alerts{severity="critical"} > 0
        labels: {severity: critical}
        annotations:
          summary: "ckptd on {{ $labels.instance }} has met a write error"
          description: Data may not have reached the disk. Read ckptctl status now.

      - alert: CkptdWarningAlert
        expr: ckptd_alerts{severity="warning"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "ckptd on {{ $labels.instance }} needs attention"
          description: ckptctl status has the message.

      - alert: CkptdNoCluster
        expr: ckptd_clusters == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "ckptd on {{ $labels.instance }} watches no cluster"
          description: PostgreSQL is stopped, or ckptd cannot find it. Run ckptctl doctor.

      - alert: CkptdProbesOff
        expr: ckptd_probes_loaded == 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "ckptd on {{ $labels.instance }} runs without its probes"
          description: Commits are not timed, so no alert on them can fire. Run ckptctl doctor.

      - alert: CkptdModuleDetached
        expr: ckptd_module_attached == 0 and max_over_time(ckptd_module_attached[1d]) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The module of {{ $labels.cluster }} on {{ $labels.instance }} is no longer attached"
          description: The checkpointer is not paced. Run ckptctl doctor.

      - alert: CkptdLeftPaused
        expr: ckptd_paused == 1
        for: 12h
        labels: {severity: info}
        annotations:
          summary: "ckptd has been paused for 12 hours for {{ $labels.cluster }} on {{ $labels.instance }}"
          description: If that was not meant, run ckptctl resume.

      - alert: CkptdSlowCommits
        expr: rate(ckptd_commit_slow_seconds_total[10m]) > 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Commits of {{ $labels.cluster }} on {{ $labels.instance }} are slow over 5% of the time"
          description: ckptctl stalls says why.

      - alert: CkptdRepeatedStalls
        expr: increase(ckptd_stalls_total[1h]) > 5
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.cluster }} on {{ $labels.instance }} keeps stalling, with the verdict {{ $labels.verdict }}"
          description: ckptctl stalls has the evidence and the remedy.

      - alert: CkptdDeviceOverloaded
        expr: avg_over_time(ckptd_device_overloaded[10m]) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.device }} on {{ $labels.instance }} is overloaded"
          description: Pacing cannot cure this. Write less, or get a faster device.

      - alert: CkptdDeviceFrozen
        expr: ckptd_device_limited_by{reason="frozen"} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.device }} on {{ $labels.instance }} completes no request"
          description: Look at the device and at the kernel's log.
