// What each tenant is given: the templates of two teams. And what the demo's tenant adds itself.
import { Deployment } from '../../api/apps/v1.js';
import { Namespace } from '../../api/core/v1.js';
import { federatedKind } from '../../operators/federation/index.js';
import { catalog } from './catalog.js';

export const FederatedNamespace = federatedKind(Namespace);
export const FederatedDeployment = federatedKind(Deployment, { hasReplicas: true });

export const tenantLabels = { 'example.com/tenant': 'true' };
export const storageClassName = 'stand-in';

export const images = {
  populator: 'example.com/kubeloop',
  importer: 'example.com/import',
  api: 'example.com/api',
  web: 'example.com/web:1',
  nextWeb: 'example.com/web:2',
};

/** Each is the one source of the target of the same name. */
export function templates(catalogUrl: string): Record<string, string> {
  return { platform: platformTemplate(catalogUrl), shop: shopTemplate };
}

const platformTemplate = (catalogUrl: string): string => `\
apiVersion: types.kubefed.io/v1beta1
kind: FederatedNamespace
metadata:
  name: {{ .Namespace | quote }}
spec:
  placement: { clusterSelector: {} }
---
apiVersion: kubeloop.dev/v1alpha1
kind: HttpSource
metadata: { name: catalog }
spec:
  url: "${catalogUrl}"
  sha256: "${catalog.sha256}"
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: { name: catalog }
spec:
  storageClassName: ${storageClassName}
  accessModes: [ReadWriteOnce]
  resources: { requests: { storage: 1Mi } }
  dataSourceRef: { apiGroup: kubeloop.dev, kind: HttpSource, name: catalog }
`;

const shopTemplate = `\
{{- $tenant := .Namespace | quote -}}
apiVersion: types.kubefed.io/v1beta1
kind: FederatedDeployment
metadata: { name: web }
spec:
  placement: { clusterSelector: {} }
  template:
    spec:
      replicas: 2
      selector: { matchLabels: { app: web } }
      template:
        metadata: { labels: { app: web } }
        spec:
          containers:
            - { name: web, image: "${images.web}" }
---
apiVersion: v1
kind: Pod
metadata: { name: import }
spec:
  restartPolicy: Never
  containers:
    - name: import
      image: ${images.importer}
      args: [/data/${catalog.fileName}]
      volumeMounts: [{ name: catalog, mountPath: /data }]
  volumes:
    - { name: catalog, persistentVolumeClaim: { claimName: catalog } }
---
apiVersion: kpt.dev/v1alpha1
kind: ResourceGroup
metadata: { name: shop }
spec:
  resources:
    - { group: types.kubefed.io, kind: FederatedDeployment, namespace: {{ $tenant }}, name: web }
    - { group: "", kind: PersistentVolumeClaim, namespace: {{ $tenant }}, name: catalog }
    - { group: "", kind: Pod, namespace: {{ $tenant }}, name: import }
`;

export function plainDeploymentIn(namespace: string) {
  const labels = { app: 'api' };
  const containers = [{ name: 'api', image: images.api }];
  const template = { metadata: { labels }, spec: { containers } };
  return {
    metadata: { namespace, name: 'api' },
    spec: { replicas: 4, selector: { matchLabels: labels }, template },
  };
}

/** With no weights, the members get equal shares. The toleration shortens the wait for a failover. */
export function policyIn(namespace: string) {
  return {
    metadata: { namespace, name: 'api', annotations: { 'kubeloop.dev/failback-after': '2s' } },
    spec: {
      resourceSelectors: [{ apiVersion: 'apps/v1', kind: 'Deployment', name: 'api' }],
      placement: {
        clusterTolerations: [
          {
            key: 'cluster.karmada.io/not-ready',
            operator: 'Exists',
            effect: 'NoExecute',
            tolerationSeconds: 2,
          },
        ],
        replicaScheduling: {
          replicaSchedulingType: 'Divided',
          replicaDivisionPreference: 'Weighted',
        },
      },
    },
  } as const;
}
