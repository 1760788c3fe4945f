# Sample Prometheus alert rules for natsched; docs/monitoring.md explains the metrics.
# They assume a scrape job named natsched. Fit the thresholds to your own load.
groups:
  - name: natsched
    rules:
      - alert: NatschedDown
        expr: up{job="natsched"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "natsched at {{ $labels.instance }} cannot be scraped"
          description: Check that it runs, and that Prometheus has its token.

      - alert: NatschedNoLeader
        expr: max by (tenant) (natsched_leader) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No instance leads tenant {{ $labels.tenant }}"
          description: Nothing is accepted or fired. Check NATS and the instances' logs.

      - alert: NatschedFault
        expr: natsched_fault == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot use the journal of tenant {{ $labels.tenant }}"
          description: Its log gives the cause.

      - alert: NatschedFull
        expr: natsched_full == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Tenant {{ $labels.tenant }} refuses new jobs"
          description: Remove jobs, or raise --max-bytes or --max-jobs.

      - alert: NatschedDeadFirings
        expr: natsched_jobs{state="dead"} > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Tenant {{ $labels.tenant }} has {{ $value }} dead firings"
          description: The console shows their errors. Retry or remove them.

      - alert: NatschedJobsHeld
        expr: natsched_jobs{state="held"} > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} jobs of tenant {{ $labels.tenant }} are due and have no subscriber"
          description: Start the subscriber, or check the jobs' targets.

      - alert: NatschedBacklogOld
        expr: natsched_runner_backlog_age_seconds > 300 and natsched_runner_held == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Runner {{ $labels.runner }} of tenant {{ $labels.tenant }} is {{ $value | humanizeDuration }} behind"
          description: Add workers if it has no free places. Otherwise look at its rate, its window and its keys.

      - alert: NatschedDeliveriesFailing
        expr: |
          sum by (tenant) (rate(natsched_attempts_failed_total[5m]))
            > 0.1 * sum by (tenant) (rate(natsched_firings_fired_total[5m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Tenant {{ $labels.tenant }} has over one failed attempt for every ten deliveries"
          description: List the retrying jobs to see their last errors.

      - alert: NatschedLate
        expr: histogram_quantile(0.99, sum by (tenant, le) (rate(natsched_lateness_seconds_bucket[5m]))) > 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Firings of tenant {{ $labels.tenant }} are {{ $value | humanizeDuration }} late"
          description: Look for slow subscribers, retries or slow commits.

      - alert: NatschedSlowCommits
        expr: histogram_quantile(0.99, sum by (tenant, le) (rate(natsched_commit_seconds_bucket[5m]))) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Commits of tenant {{ $labels.tenant }} take {{ $value | humanizeDuration }}"
          description: Check the disks and the network of the NATS servers.

      - alert: NatschedStandby
        expr: natsched_standby == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Tenant {{ $labels.tenant }} has been in standby for an hour"
          description: It fires nothing until it is started.

      - alert: NatschedTargetsInStandby
        expr: natsched_held_targets > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Tenant {{ $labels.tenant }} has had targets in standby for an hour"
          description: Their jobs wait until they are started. natsched stats names them.
