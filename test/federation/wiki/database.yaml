apiVersion: apps/v1
kind: StatefulSet
metadata: { name: database }
spec:
  selector: { matchLabels: { app: database } }
  serviceName: database
  template:
    metadata: { labels: { app: database } }
    spec:
      containers:
        - name: database
          image: example.com/database:1
          envFrom: [{ secretRef: { name: database } }]
          volumeMounts: [{ name: data, mountPath: /data }]
  volumeClaimTemplates:
    - metadata: { name: data }
      spec: { accessModes: [ReadWriteOnce], resources: { requests: { storage: 1Gi } } }
---
apiVersion: v1
kind: Secret
metadata: { name: database }
stringData: { password: not-a-real-one }
