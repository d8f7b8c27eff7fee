# For `promtool test rules`. In each case the host "bad" must alert, and "good" must not.
rule_files: [alerts.yml]

tests:
  - name: a daemon that stays away, but not a restart
    interval: 1m
    input_series:
      - series: 'ckptd_up{job="db", instance="bad"}'
        values: 1 0x9
      - series: 'ckptd_up{job="db", instance="good"}'
        values: 1x7 0 0 1
    alert_rule_test:
      - alertname: CkptdDown
        eval_time: 9m
        exp_alerts:
          - exp_labels: {job: db, instance: bad, severity: warning}
            exp_annotations:
              summary: ckptd on bad does not answer
              description: Checkpoints are not paced. The exporter's journal has the cause.

  - name: an exporter that is gone, but not some other target
    interval: 1m
    input_series:
      - series: 'up{job="db", instance="bad"}'
        values: 1 0x20
      - series: 'up{job="db", instance="good"}'
        values: 0x21
      - series: 'ckptd_up{job="db", instance="bad"}'
        values: 1 stale
    alert_rule_test:
      - alertname: CkptdExporterDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: db, instance: bad, severity: warning}
            exp_annotations:
              summary: ckptd-exporter on bad cannot be scraped
              description: No other alert can fire for this host. See systemctl status ckptd-exporter.

  - name: a critical alert at once, but not a warning
    interval: 1m
    input_series:
      - series: 'ckptd_alerts{job="db", instance="bad", severity="critical"}'
        values: 0 1
      - series: 'ckptd_alerts{job="db", instance="good", severity="critical"}'
        values: 0 0
      - series: 'ckptd_alerts{job="db", instance="good", severity="warning"}'
        values: 1 1
    alert_rule_test:
      - alertname: CkptdCriticalAlert
        eval_time: 1m
        exp_alerts:
          - exp_labels: {job: db, instance: bad, severity: critical}
            exp_annotations:
              summary: ckptd on bad has met a write error
              description: Data may not have reached the disk. Read ckptctl status now.

  - name: a warning that lasts, but not one that passes
    interval: 1m
    input_series:
      - series: 'ckptd_alerts{job="db", instance="bad", severity="warning"}'
        values: 1x20
      - series: 'ckptd_alerts{job="db", instance="good", severity="warning"}'
        values: 1x9 0x10
    alert_rule_test:
      - alertname: CkptdWarningAlert
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: db, instance: bad, severity: warning}
            exp_annotations:
              summary: ckptd on bad needs attention
              description: ckptctl status has the message.

  - name: no cluster, but not a restart of PostgreSQL
    interval: 1m
    input_series:
      - series: 'ckptd_clusters{job="db", instance="bad"}'
        values: 0x20
      - series: 'ckptd_clusters{job="db", instance="good"}'
        values: 1x17 0x2
    alert_rule_test:
      - alertname: CkptdNoCluster
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: db, instance: bad, severity: warning}
            exp_annotations:
              summary: ckptd on bad watches no cluster
              description: PostgreSQL is stopped, or ckptd cannot find it. Run ckptctl doctor.

  - name: probes that are off
    interval: 1m
    input_series:
      - series: 'ckptd_probes_loaded{job="db", instance="bad"}'
        values: 0x20
      - series: 'ckptd_probes_loaded{job="db", instance="good"}'
        values: 1x20
    alert_rule_test:
      - alertname: CkptdProbesOff
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: db, instance: bad, severity: info}
            exp_annotations:
              summary: ckptd on bad runs without its probes
              description: Commits are not timed, so no alert on them can fire. Run ckptctl doctor.

  - name: a module that has gone, but not one that was never there
    interval: 1m
    input_series:
      - series: 'ckptd_module_attached{job="db", instance="bad", cluster="main"}'
        values: 1 0x20
      - series: 'ckptd_module_attached{job="db", instance="good", cluster="main"}'
        values: 0x21
    alert_rule_test:
      - alertname: CkptdModuleDetached
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: db, instance: bad, cluster: main, severity: warning}
            exp_annotations:
              summary: The module of main on bad is no longer attached
              description: The checkpointer is not paced. Run ckptctl doctor.

  - name: a forgotten pause, but not one of a few hours
    interval: 1m
    input_series:
      - series: 'ckptd_paused{job="db", instance="bad", cluster="main"}'
        values: 1x730
      - series: 'ckptd_paused{job="db", instance="good", cluster="main"}'
        values: 0x500 1x230
    alert_rule_test:
      - alertname: CkptdLeftPaused
        eval_time: 730m
        exp_alerts:
          - exp_labels: {job: db, instance: bad, cluster: main, severity: info}
            exp_annotations:
              summary: ckptd has been paused for 12 hours for main on bad
              description: If that was not meant, run ckptctl resume.

  - name: commits that are slow for a tenth of the time, but not one long stall
    interval: 1m
    input_series:
      - series: 'ckptd_commit_slow_seconds_total{job="db", instance="bad", cluster="main"}'
        values: 0+6x30
      - series: 'ckptd_commit_slow_seconds_total{job="db", instance="good", cluster="main"}'
        values: 0x21 60x8
    alert_rule_test:
      - alertname: CkptdSlowCommits
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: db, instance: bad, cluster: main, severity: warning}
            exp_annotations:
              summary: Commits of main on bad are slow over 5% of the time
              description: ckptctl stalls says why.

  - name: many stalls, but not old ones or a reset counter
    interval: 1m
    input_series:
      - series: 'ckptd_stalls_total{job="db", instance="bad", cluster="main", verdict="flusher"}'
        values: 0+1x60
      - series: 'ckptd_stalls_total{job="db", instance="good", cluster="main", verdict="flusher"}'
        values: 40x30 0x20 1x8
    alert_rule_test:
      - alertname: CkptdRepeatedStalls
        eval_time: 60m
        exp_alerts:
          - exp_labels: {job: db, instance: bad, cluster: main, verdict: flusher, severity: warning}
            exp_annotations:
              summary: main on bad keeps stalling, with the verdict flusher
              description: ckptctl stalls has the evidence and the remedy.

  - name: overload for most of the time, but not a burst
    interval: 1m
    input_series:
      - series: 'ckptd_device_overloaded{job="db", instance="bad", device="sda"}'
        values: 1x14 0 1x14
      - series: 'ckptd_device_overloaded{job="db", instance="good", device="sda"}'
        values: 0x25 1x3
    alert_rule_test:
      - alertname: CkptdDeviceOverloaded
        eval_time: 29m
        exp_alerts:
          - exp_labels: {job: db, instance: bad, device: sda, severity: warning}
            exp_annotations:
              summary: sda on bad is overloaded
              description: Pacing cannot cure this. Write less, or get a faster device.

  - name: a frozen device, but not a busy one
    interval: 1m
    input_series:
      - series: 'ckptd_device_limited_by{job="db", instance="bad", device="sda", reason="frozen"}'
        values: 1x3
      - series: 'ckptd_device_limited_by{job="db", instance="good", device="sda", reason="frozen"}'
        values: 0x3
      - series: 'ckptd_device_limited_by{job="db", instance="good", device="sda", reason="queue"}'
        values: 1x3
    alert_rule_test:
      - alertname: CkptdDeviceFrozen
        eval_time: 3m
        exp_alerts:
          - exp_labels: {job: db, instance: bad, device: sda, reason: frozen, severity: critical}
            exp_annotations:
              summary: sda on bad completes no request
              description: Look at the device and at the kernel's log.
