global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: nvkit
    static_configs:
      # One for each node. Another machine's exporter needs `--listen :9400`.
      - targets: ["127.0.0.1:9400"]
