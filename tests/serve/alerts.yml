# For `promtool test rules`: the manual's alerts that a capture cannot script.
rule_files:
  - ../../docs/serve/alerts.yml

tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="nvkit", instance="a"}', values: "0x30"}
      - {series: 'nvkit_driver_up{instance="b"}', values: "0x30"}
      - {series: 'nvkit_gpus{instance="none"}', values: "0x30"}
      - {series: 'nvkit_gpus{instance="rebooted"}', values: "8 8 _ _ 7x26"}
      - {series: 'nvkit_gpus{instance="grown"}', values: "1 1 2x28"}
      - {series: 'nvkit_gpu_health_action{instance="booting", action="reset"}', values: "0x4 1 0x24"}
      - {series: 'nvkit_gpu_throttled{reason="sw_power_cap"}', values: "1x30"}
    promql_expr_test:
      - expr: count by (alertname, instance) (max_over_time(ALERTS{alertstate="firing"}[20m]))
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="GpuExporterDown", instance="a"}', value: 1}
          - {labels: '{alertname="GpuDriverDown", instance="b"}', value: 1}
          - {labels: '{alertname="GpuNoneOnNode", instance="none"}', value: 1}
          - {labels: '{alertname="GpuMissing", instance="rebooted"}', value: 1}

  # The manual's join with kube-state-metrics.
  - interval: 1m
    input_series:
      - {series: 'nvkit_process_memory_used_bytes{pid="1", uid="u", container_id="ab"}', values: "5"}
      - {series: 'kube_pod_info{uid="u", pod="p", namespace="n"}', values: "1"}
      - series: 'kube_pod_container_info{uid="u", container="c", container_id="cri-o://ab"}'
        values: "1"
    promql_expr_test:
      - expr: nvkit_process_memory_used_bytes * on (uid) group_left (namespace, pod) kube_pod_info
        eval_time: 0m
        exp_samples:
          - {labels: '{pid="1", uid="u", container_id="ab", pod="p", namespace="n"}', value: 5}
      - expr: |
          nvkit_process_memory_used_bytes * on (container_id) group_left (container)
            label_replace(kube_pod_container_info{container_id!=""}, "container_id", "$1", "container_id", ".*//(.*)")
        eval_time: 0m
        exp_samples:
          - {labels: '{pid="1", uid="u", container_id="ab", container="c"}', value: 5}
