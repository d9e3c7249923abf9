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

      - alert: GpuNoneOnNode
        expr: nvkit_gpus == 0
        for: 15s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has no GPU"

      # Prometheus remembers the count, so a reboot that loses a GPU does not hide it.
      - alert: GpuMissing
        expr: 0 < nvkit_gpus < max_over_time(nvkit_gpus[7d])
        for: 15s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has {{ $value }} GPUs, and had more within a week"

      - alert: GpuDown
        expr: nvkit_gpu_up == 0
        for: 15s
        labels: {severity: critical}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.instance }} does not answer"

      # One rule for each action of the health verdict. nvkit_gpu_health_reason says why.
      - alert: GpuProgramNeedsRestart
        expr: nvkit_gpu_health_action{action="restart_program"} == 1
        labels: {severity: info}
        annotations:
          summary: "A program on GPU {{ $labels.gpu }} of {{ $labels.instance }} needs a restart"

      # This waits longer, since a GPU takes a while to join its fabric after a boot.
      - alert: GpuNeedsReset
        expr: nvkit_gpu_health_action{action="reset"} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.instance }} needs a reset"

      - alert: GpuNeedsReboot
        expr: nvkit_gpu_health_action{action="reboot"} == 1
        for: 15s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} needs a reboot for GPU {{ $labels.gpu }}"

      - alert: GpuNeedsService
        expr: nvkit_gpu_health_action{action="service"} == 1
        for: 15s
        labels: {severity: critical}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.instance }} needs service"

      - alert: GpuSlowedDown
        expr: nvkit_gpu_throttled{reason=~".*_slowdown"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.instance }} is in {{ $labels.reason }}"
