groups:
  - name: nvkit
    rules:
      - alert: GpuExporterDown
        expr: up{job="nvkit"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped"

      - alert: GpuDriverDown
        expr: nvkit_driver_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "NVML does not start on {{ $labels.instance }}; run nvkit doctor there"

      - alert: GpuDown
        expr: nvkit_gpu_up == 0
        for: 15s
        labels: {severity: critical}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.instance }} does not answer"

      # The codes that are left out are most often a program's own fault.
      - alert: GpuXid
        expr: time() - nvkit_gpu_xid_last_seen_timestamp_seconds{xid!~"13|31|43|45"} < 600
        labels: {severity: critical}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.instance }} has had Xid {{ $labels.xid }}"

      - alert: GpuMemoryError
        expr: increase(nvkit_gpu_ecc_errors_total{kind="uncorrected"}[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.instance }} has had an uncorrected error"

      - alert: GpuMemoryRepair
        expr: nvkit_gpu_row_remap_pending == 1 or nvkit_gpu_row_remap_failed == 1
        labels: {severity: warning}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.instance }} needs a reset or a repair"

      - alert: GpuSlowedDown
        expr: nvkit_gpu_throttled{reason=~".*_slowdown"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.instance }} is in {{ $labels.reason }}"
