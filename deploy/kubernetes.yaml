# Two replicas with TLS and a token. docs/deployment.md makes the secrets and says what to change.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ncg
spec:
  replicas: 2
  selector:
    matchLabels: {app: ncg}
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  template:
    metadata:
      labels: {app: ncg}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9090"
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 30 # More than the pause below plus --grace, which is 20.
      containers:
        - name: ncg
          image: ncg:0.1.0
          args: [--token-file, /token/token, --tls-cert, /tls/tls.crt, --tls-key, /tls/tls.key]
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: metrics, containerPort: 9090}
          # The kubelet's gRPC probe cannot use TLS. The port opens only after warm-up, so it serves as well.
          startupProbe:
            tcpSocket: {port: grpc}
            periodSeconds: 2
            failureThreshold: 90
          readinessProbe:
            tcpSocket: {port: grpc}
          livenessProbe:
            httpGet: {port: metrics, path: /metrics}
            timeoutSeconds: 5
          lifecycle:
            preStop:
              exec: {command: [sleep, "5"]} # The Service stops sending new connections first.
          resources:
            requests: {cpu: "2", memory: 3Gi}
            limits: {cpu: "2", memory: 3Gi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: bundle, mountPath: /bundle, readOnly: true}
            - {name: token, mountPath: /token, readOnly: true}
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - {name: bundle, persistentVolumeClaim: {claimName: ncg-bundle, readOnly: true}}
        - {name: token, secret: {secretName: ncg-token}}
        - {name: tls, secret: {secretName: ncg-tls}}
---
apiVersion: v1
kind: Service
metadata:
  name: ncg
spec:
  selector: {app: ncg}
  ports:
    - {name: grpc, port: 50051, targetPort: grpc}
