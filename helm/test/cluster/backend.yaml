# An echo server. The harness fills in the words in capitals.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: NAME
spec:
  selector:
    matchLabels: {app: NAME}
  template:
    metadata:
      labels: {app: NAME, app.kubernetes.io/version: VERSION}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: echo
          image: IMAGE
          imagePullPolicy: IfNotPresent
          args: [demo, --listen, "0.0.0.0:50051", --version, VERSION]
          # Without a request, a busy node starves it, and calls fail through no fault of the mesh.
          resources:
            requests: {cpu: 50m}
          readinessProbe:
            grpc: {port: 50051}
            periodSeconds: 2
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata:
  name: NAME
spec:
  selector: {app: NAME}
  ports:
    - {name: grpc, port: 80, targetPort: 50051}
