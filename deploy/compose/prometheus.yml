global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: streamad
    authorization:
      credentials_file: /run/secrets/review_token
    dns_sd_configs:
      - {names: [worker], type: A, port: 8470}  # one address for each replica
