# The hosts are those of ops/container/compose.yaml. Elsewhere, change how the targets are found
# and keep the jobs' names: every rule and panel tells live workers from shadows by them.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: paynopay
    dns_sd_configs:
      - {names: [worker], type: A, port: 9464}

  - job_name: paynopay-shadow
    dns_sd_configs:
      - {names: [shadow], type: A, port: 9464}
