global:
  scrape_interval: 10s
  evaluation_interval: 10s

rule_files: [alerts.yml]

scrape_configs:
  # The alerts and the dashboard select on this job name. Compose's DNS has one record for each replica.
  - job_name: pin-stream
    dns_sd_configs:
      - names: [worker]
        type: A
        port: 9464
        refresh_interval: 10s
