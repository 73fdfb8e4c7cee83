apiVersion: 1
providers:
  - name: paynopay
    folder: paynopay
    type: file
    options:
      path: /etc/grafana/dashboards
