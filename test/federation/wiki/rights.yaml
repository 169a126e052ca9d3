apiVersion: v1
kind: ServiceAccount
metadata: { name: wiki }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: wiki }
rules:
  - { apiGroups: [''], resources: [configmaps], verbs: [get] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: wiki }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: wiki }
subjects: [{ kind: ServiceAccount, name: wiki }]
