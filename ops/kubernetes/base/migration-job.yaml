# A Job cannot be changed: delete the last one before you apply a new image.
apiVersion: batch/v1
kind: Job
metadata:
  name: pin-stream-migrate
spec:
  backoffLimit: 3
  # Exit code 2 is a wrong config, or tables that do not fit. Another try would not help.
  podFailurePolicy:
    rules:
      - { action: FailJob, onExitCodes: { operator: In, values: [2] } }
  template:
    metadata:
      labels: { app.kubernetes.io/component: migration }
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 1000
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: migrate
          image: pin-stream
          args: [migrate]
          env:
            - { name: PIN_STREAM_CONFIG, value: /etc/pin-stream/config/config.yaml }
            - { name: DATABASE_URL_FILE, value: /etc/pin-stream/secrets/database-url }
          resources:
            requests: { cpu: 100m, memory: 256Mi }
            limits: { memory: 512Mi }
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/pin-stream/config, readOnly: true }
            - { name: secrets, mountPath: /etc/pin-stream/secrets, readOnly: true }
      volumes:
        - { name: config, configMap: { name: pin-stream } }
        # The login that owns the tables, which the workers never see.
        - { name: secrets, secret: { secretName: pin-stream-owner, defaultMode: 288 } } # 0440
