apiVersion: apps/v1
kind: Deployment
metadata:
  name: pin-stream
  labels: { app.kubernetes.io/component: worker }
spec:
  replicas: 3
  strategy:
    type: RollingUpdate
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  selector:
    matchLabels: { app.kubernetes.io/component: worker }
  template:
    metadata:
      labels: { app.kubernetes.io/component: worker }
    spec:
      terminationGracePeriodSeconds: 30
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 1000
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: pin-stream, app.kubernetes.io/component: worker }
      containers:
        - name: worker
          image: pin-stream
          args: [run, --no-migrate]
          envFrom: [{ configMapRef: { name: pin-stream-env } }]
          ports: [{ name: http, containerPort: 9464 }]
          startupProbe: { httpGet: { path: /healthz, port: http }, periodSeconds: 2, failureThreshold: 30 }
          livenessProbe: { httpGet: { path: /healthz, port: http }, timeoutSeconds: 5 }
          readinessProbe: { httpGet: { path: /readyz, port: http }, timeoutSeconds: 3 }
          resources:
            requests: { cpu: '1', memory: 512Mi }
            limits: { memory: 1Gi }
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          # With a subPath, a changed config or a rotated secret would never arrive.
          volumeMounts:
            - { name: config, mountPath: /etc/pin-stream/config, readOnly: true }
            - { name: secrets, mountPath: /etc/pin-stream/secrets, readOnly: true }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: config, configMap: { name: pin-stream } }
        - { name: secrets, secret: { secretName: pin-stream, defaultMode: 288 } } # 0440
        - { name: tmp, emptyDir: {} }
