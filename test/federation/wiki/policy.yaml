apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: { name: wiki }
spec:
  resourceSelectors:
    - { apiVersion: apps/v1, kind: Deployment }
    - { apiVersion: apps/v1, kind: StatefulSet }
    - { apiVersion: v1, kind: Service }
    - { apiVersion: networking.k8s.io/v1, kind: Ingress }
    - { apiVersion: rbac.authorization.k8s.io/v1, kind: Role }
    - { apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding }
  # The ConfigMap, the Secret and the ServiceAccount follow the workloads.
  propagateDeps: true
  placement: {}
