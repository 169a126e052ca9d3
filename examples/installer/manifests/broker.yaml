apiVersion: broker.example.com/v1
kind: Queue
metadata: { name: dead-letters, namespace: broker }
spec: { maxLength: 1000 }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: broker, namespace: broker }
spec:
  selector: { matchLabels: { app: broker } }
  template:
    metadata: { labels: { app: broker } }
    spec:
      serviceAccountName: broker
      containers: [{ name: broker, image: registry.example.com/broker:1 }]
---
apiVersion: v1
kind: ServiceAccount
metadata: { name: broker, namespace: broker }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: broker }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: broker }
subjects: [{ kind: ServiceAccount, name: broker, namespace: broker }]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: broker }
rules:
  - apiGroups: [broker.example.com]
    resources: [queues]
    verbs: [get, list, watch, update]
---
apiVersion: v1
kind: Namespace
metadata: { name: broker }
