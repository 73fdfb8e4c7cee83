# The hosts are services of ops/container/compose.yaml, and one that is not there is not scraped.
# Elsewhere, change how the targets are found and keep the jobs' names, which every rule and panel reads.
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

  - job_name: paynopay-api
    dns_sd_configs:
      - {names: [api], type: A, port: 8480}

  - job_name: paynopay-connect
    dns_sd_configs:
      - {names: [connect], type: A, port: 9465}

  - job_name: paynopay-console
    dns_sd_configs:
      - {names: [console], type: A, port: 8470}
