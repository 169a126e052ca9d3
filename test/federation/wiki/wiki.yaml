apiVersion: apps/v1
kind: Deployment
metadata: { name: wiki }
spec:
  replicas: 2
  selector: { matchLabels: { app: wiki } }
  template:
    metadata: { labels: { app: wiki } }
    spec:
      serviceAccountName: wiki
      containers:
        - name: wiki
          image: example.com/wiki:1
          envFrom: [{ configMapRef: { name: wiki } }, { secretRef: { name: database } }]
---
apiVersion: v1
kind: ConfigMap
metadata: { name: wiki }
data: { TITLE: Our wiki }
---
apiVersion: v1
kind: Service
metadata: { name: wiki }
spec:
  selector: { app: wiki }
  ports: [{ port: 80, targetPort: 8080 }]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: { name: wiki }
spec:
  defaultBackend: { service: { name: wiki, port: { number: 80 } } }
