# Prometheus alert rules for Offramp. They need only the hosts' endpoints, scraped by a job named "offramp".
groups:
  - name: offramp
    rules:
      - alert: OfframpAgentDown
        expr: up{job="offramp"} == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "The agent at {{ $labels.instance }} does not answer."
          remedy: "On that machine, run `offramp doctor`, and check metrics.listen and the firewall."

      # A card takes a few minutes to reboot.
      - alert: OfframpDpuUnpaired
        expr: offramp_dpus_missing > 0
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: "A DPU of {{ $labels.instance }} is not paired, and takes no calls."
          remedy: "Run `offramp doctor` on the host."

      - alert: OfframpDpuDegraded
        expr: offramp_dpu_state{state="degraded"} == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.dpu }} of {{ $labels.instance }} takes calls, but its pairing link is down."
          remedy: "Run `offramp doctor` on the host. Restart neither agent until tmfifo is back."

      - alert: OfframpSlowDataLink
        expr: offramp_dpu_data_link_info{port!="data"}
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Data between {{ $labels.instance }} and {{ $labels.dpu }} cross the slow {{ $labels.port }} port."
          remedy: "Give the host's port and the DPU's own port addresses in one subnet."

      - alert: OfframpSlowFabric
        expr: offramp_dpu_fabric_on_oob == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.dpu }} of {{ $labels.instance }} reaches other nodes through its management port."
          remedy: "Give the DPU's own port an address on the fabric, and do not name oob_net in its network.fabric."

      - alert: OfframpCertificateExpiring
        expr: >-
          (offramp_certificate_expiry_timestamp_seconds or offramp_dpu_certificate_expiry_timestamp_seconds)
          - time() < 21 * 86400
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "The certificate of {{ with $labels.dpu }}{{ . }} of {{ end }}{{ $labels.instance }} expires within 21 days, or has expired."
          remedy: "Run `offramp enroll renew` on the host. If the date stays, it is the CA that expires."

      # A rolling upgrade takes some hours.
      - alert: OfframpVersionSkew
        expr: count by (job) (count by (job, version) (offramp_agent_info or offramp_dpu_info)) > 1
        for: 6h
        labels:
          severity: warning
        annotations:
          summary: "Agents run {{ $value }} versions of Offramp."
          remedy: "Find them with `offramp doctor --hosts`, and finish the upgrade."

      # A single crashed job does not last long enough to fire this. Errors caused by a program's own mistakes do not count.
      - alert: OfframpCallsFailing
        expr: >-
          sum by (job, instance) (rate(offramp_failed_calls_total{result=~"PEER_LOST|TIMED_OUT|UNAVAILABLE"}[15m]))
          / sum by (job, instance) (rate(offramp_calls_total[15m])) > 0.1
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "Over 10% of the calls on {{ $labels.instance }} lose a peer or time out."
          remedy: "`offramp status --groups` on the host names the ranks to blame. Test their nodes with `offramp doctor --hosts`."

      - alert: OfframpInternalError
        expr: increase(offramp_failed_calls_total{result="INTERNAL"}[1h]) > 0
        labels:
          severity: warning
        annotations:
          summary: "A call on {{ $labels.instance }} has failed through a fault in Offramp."
          remedy: "Report it as a bug, with the logs of the host's agent and its DPU's."

      - alert: OfframpDpuMemoryLow
        expr: offramp_dpu_memory_available_bytes / offramp_dpu_memory_bytes < 0.05
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.dpu }} of {{ $labels.instance }} has less than 5% of its memory available."
          remedy: "On the DPU, stop other programs, or lower tuning.staging_bytes, or pool.limit_bytes if the pool is in memory."

      # A short peak is harmless: calls wait for staging, and none fails.
      - alert: OfframpStagingNearlyFull
        expr: offramp_dpu_staging_bytes / offramp_dpu_staging_limit_bytes > 0.9
        for: 30m
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.dpu }} of {{ $labels.instance }} uses over 90% of its staging, so calls may wait."
          remedy: "Raise tuning.staging_bytes on the DPU."

      - alert: OfframpPoolNearlyFull
        expr: offramp_dpu_pool_used_bytes / (offramp_dpu_pool_used_bytes + offramp_dpu_pool_free_bytes) > 0.9
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "The pool of {{ $labels.dpu }} of {{ $labels.instance }} is over 90% full."
          remedy: "Find old segments with `offramp segments ls` and remove them, or raise pool.limit_bytes on the DPU."

      - alert: OfframpPoolDown
        expr: offramp_dpu_pool_up == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "The pool of {{ $labels.dpu }} of {{ $labels.instance }} cannot be used."
          remedy: "`offramp status` on the host gives the cause."
