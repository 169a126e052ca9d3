// Every value that the manual names, and the built-in kinds of stable versions, as Node loads them
// from the built package.
import { execFileSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { here } from './support.js';

const values = {
  kubeloop: `
    ApiError KubeloopError StillSyncingError TerminalError addQuantities compareQuantities
    createClient createLogger defineController defineOperator defineResource formatQuantity
    isAlreadyExists isConflict isExpired isForbidden isInvalid isNotFound isNotInstalled
    isQuantity isTooLarge isTooManyRequests isUnauthorized isUnreachable matchesLabels
    parseDuration parseJson parseQuantity run stringifyJson subtractQuantities thaw`,
  'kubeloop/status': `
    computeStatus findCondition formatTime isConditionTrue mergeConditions readStatusRules`,
  'kubeloop/yaml': 'parseObjects parseYaml stringifyYaml',
  'kubeloop/webhook': `
    defineConversionWebhook defineMutatingWebhook defineValidatingWebhook`,
  'kubeloop/clusters': `
    LogicalCluster WorkspaceType clusterApi defineProvider fanOut fixedClusters initializerOf
    kcp kubeconfigContexts kubeconfigSecrets withPrefix workspaceConnection`,
  'kubeloop/testing': `
    ControlPlaneUnavailableError ConvergenceError checkConvergence installCrds startCluster
    startFakeCluster startFakeKcp startOperator storageStandIns wireWebhooks`,
  'kubeloop/resource-group': 'ResourceGroup default resourceGroupOperator',
  'kubeloop/federation': `
    ClusterPropagatedVersion FederatedServiceStatus FederatedTypeConfig KubeFedCluster
    KubeFedConfig PropagatedVersion ReplicaSchedulingPreference default defaultTypeConfigs
    federatedKind federationOperator planReplicas`,
  'kubeloop/workspace-init': `
    InitTarget InitTemplate NamespaceInitTarget default namespaceInitOperator renderTemplate
    workspaceInitOperator`,
  'kubeloop/populator': `
    HttpSource PodSource S3Source VolumePopulator admitDataSource dataSourceValidatorOperator
    definePopulator definePopulatorRegistration populatorOperator`,
};

const kinds = {
  'admissionregistration.k8s.io/v1': `
    MutatingWebhookConfiguration ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding
    ValidatingWebhookConfiguration`,
  'apiextensions.k8s.io/v1': 'CustomResourceDefinition',
  'apiregistration.k8s.io/v1': 'APIService',
  'apps/v1': `
    ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet`,
  'authentication.k8s.io/v1': 'SelfSubjectReview TokenReview',
  'authorization.k8s.io/v1': `
    LocalSubjectAccessReview SelfSubjectAccessReview SelfSubjectRulesReview SubjectAccessReview`,
  'autoscaling/v1': 'HorizontalPodAutoscaler',
  'autoscaling/v2': 'HorizontalPodAutoscaler',
  'batch/v1': 'CronJob Job',
  'certificates.k8s.io/v1': 'CertificateSigningRequest',
  'coordination.k8s.io/v1': 'Lease',
  v1: `
    Binding ComponentStatus ConfigMap Endpoints Event LimitRange Namespace Node PersistentVolume
    PersistentVolumeClaim Pod PodTemplate ReplicationController ResourceQuota Secret Service
    ServiceAccount`,
  'discovery.k8s.io/v1': 'EndpointSlice',
  'events.k8s.io/v1': 'Event',
  'flowcontrol.apiserver.k8s.io/v1': 'FlowSchema PriorityLevelConfiguration',
  'networking.k8s.io/v1': 'IPAddress Ingress IngressClass NetworkPolicy ServiceCIDR',
  'node.k8s.io/v1': 'RuntimeClass',
  'policy/v1': 'PodDisruptionBudget',
  'rbac.authorization.k8s.io/v1': 'ClusterRole ClusterRoleBinding Role RoleBinding',
  'resource.k8s.io/v1': `
    DeviceClass ResourceClaim ResourceClaimTemplate ResourceSlice`,
  'scheduling.k8s.io/v1': 'PriorityClass',
  'storage.k8s.io/v1': `
    CSIDriver CSINode CSIStorageCapacity StorageClass VolumeAttachment VolumeAttributesClass`,
};

const words = (text: string) => text.trim().split(/\s+/);

/** The exports of each module. One that is a function is given as `null`. */
function load(modules: string[]): Record<string, unknown>[] {
  const script = `
    const modules = await Promise.all(process.argv.slice(1).map((name) => import(name)));
    const brief = (value) => (typeof value === 'function' ? null : { kind: value.kind, apiVersion: value.apiVersion });
    console.log(JSON.stringify(modules.map((it) => Object.fromEntries(Object.entries(it).map(([name, value]) => [name, brief(value)])))));`;
  const args = ['--input-type=module', '-e', script, ...modules];
  return JSON.parse(execFileSync(process.execPath, args, { cwd: here, encoding: 'utf8' }));
}

test('each entry point has its values', () => {
  const modules = load(Object.keys(values));
  const missing = Object.entries(values).flatMap(([module, names], at) =>
    words(names)
      .filter((name) => !(name in modules[at]!))
      .map((name) => `${name} of ${module}`),
  );
  expect(missing).toEqual([]);
});

test("each built-in kind is under its group's first label, and under its full name", () => {
  const cases = Object.entries(kinds).flatMap(([apiVersion, names]) => {
    const [version, group = 'core'] = apiVersion.split('/').reverse();
    const exports = Object.fromEntries(words(names).map((kind) => [kind, { kind, apiVersion }]));
    return [group, group.split('.')[0]].map((it) => ({
      module: `kubeloop/api/${it}/${version}`,
      exports,
    }));
  });
  expect(load(cases.map(({ module }) => module))).toMatchObject(
    cases.map(({ exports }) => exports),
  );
});
