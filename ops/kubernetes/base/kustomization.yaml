apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
labels:
  - { pairs: { app.kubernetes.io/name: pin-stream }, includeSelectors: true }
resources: [deployment.yaml, disruption-budget.yaml, service.yaml, migration-job.yaml]
configMapGenerator:
  # Its name never changes, so that running workers take over new tuning with no restart.
  - name: pin-stream
    files: [config.yaml]
    options: { disableNameSuffixHash: true }
  # A change here replaces the pods.
  - name: pin-stream-env
    literals:
      - PIN_STREAM_CONFIG=/etc/pin-stream/config/config.yaml
      - KAFKA_BROKERS=kafka:9092
      - DATABASE_URL_FILE=/etc/pin-stream/secrets/database-url
      - ADMIN_TOKEN_FILE=/etc/pin-stream/secrets/admin-token
      # - REDIS_URL_FILE=/etc/pin-stream/secrets/redis-url
      # - KAFKA_TLS_CA_FILE=/etc/pin-stream/secrets/kafka-ca.crt
      # - KAFKA_SASL_MECHANISM=SCRAM-SHA-512
      # - KAFKA_SASL_USERNAME=pin-stream
      # - KAFKA_SASL_PASSWORD_FILE=/etc/pin-stream/secrets/kafka-password
