# Copy each server's metrics.token and ca.pem to where Prometheus can read them.
global:
  scrape_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: cardhive-controller
    scheme: https
    authorization:
      credentials_file: controller/metrics.token
    tls_config:
      ca_file: controller/ca.pem
    static_configs:
      - targets: ["hsm.example.com:8443"]

  - job_name: cardhive-gateway
    scheme: https
    authorization:
      credentials_file: gateway/metrics.token
    tls_config:
      ca_file: gateway/ca.pem
    static_configs:
      - targets: ["otp.example.com:8444"]
