# For `promtool test rules`: the manual's alerts that a capture cannot script.
rule_files:
  - ../../docs/serve/alerts.yml

tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="nvkit", instance="a"}', values: "0x30"}
      - {series: 'nvkit_driver_up{instance="b"}', values: "0x30"}
      - {series: 'nvkit_gpu_xid_last_seen_timestamp_seconds{xid="79"}', values: "60x30"}
      - {series: 'nvkit_gpu_xid_last_seen_timestamp_seconds{xid="31"}', values: "60x30"}
      - {series: 'nvkit_gpu_ecc_errors_total{kind="uncorrected"}', values: "0 0 1x28"}
      - {series: 'nvkit_gpu_ecc_errors_total{kind="corrected"}', values: "0+1x30"}
      - {series: "nvkit_gpu_row_remap_pending", values: "0x30"}
      - {series: "nvkit_gpu_row_remap_failed", values: "1x30"}
      - {series: 'nvkit_gpu_throttled{reason="sw_power_cap"}', values: "1x30"}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="GpuExporterDown"}', value: 1}
          - {labels: '{alertname="GpuDriverDown"}', value: 1}
          - {labels: '{alertname="GpuXid"}', value: 1}
          - {labels: '{alertname="GpuMemoryError"}', value: 1}
          - {labels: '{alertname="GpuMemoryRepair"}', value: 1}
      - expr: ALERTS{alertname=~"GpuXid|GpuMemoryError"}
        eval_time: 20m
        exp_samples: []
