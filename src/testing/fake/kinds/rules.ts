import { field } from '../../../objects/json.js';
import { listOf } from '../model/document.js';
import { fieldError, invalidValue, type FieldError } from '../model/field-errors.js';
import type { KindRules, WebhookClientConfig } from '../model/kind.js';
import { unsupported } from '../model/status.js';
import { claimRules, volumeRules } from './claims.js';
import { configMapRules, secretRules } from './config.js';
import { definitionRules } from './definitions.js';
import { coreEventRules, eventRules } from './events.js';
import { budgetExclusions, ingressExclusions } from './exclusions.js';
import { changedFields, storageClassChanges } from './immutable.js';
import { namespaceRules } from './namespaces.js';
import { serviceRules } from './services.js';
import {
  cronJobRules,
  deploymentRules,
  jobRules,
  podRules,
  specOnly,
  statefulSetRules,
  workloadRules,
} from './workloads.js';

const withGeneration: KindRules = { generation: specOnly };
const returned: KindRules = { returnsDeleted: true };
const rbac: KindRules = { names: 'segment', createOnUpdate: true };
const binding: KindRules = {
  ...rbac,
  validate: (object, old) => changedFields(object, old, ['roleRef'], 'cannot change roleRef'),
};

const leaseRules: KindRules = {
  versionRequired: true,
  createOnUpdate: true,
  validate: ({ spec }) =>
    Object.entries({ leaseDurationSeconds: 1, leaseTransitions: 0 })
      .filter(([name, least]) => Number(field(spec, name) ?? least) < least)
      .map(([name, least]) =>
        invalidValue(`spec.${name}`, field(spec, name), `must be at least ${least}`),
      ),
};

function* validateWebhook(webhook: Record<string, unknown>, path: string): Generator<FieldError> {
  if (webhook.matchConditions) throw unsupported('the matchConditions of a webhook, which are CEL');
  const { url, service } = webhook.clientConfig as WebhookClientConfig;
  if ((webhook.name as string).split('.').length < 3) {
    yield invalidValue(
      `${path}.name`,
      webhook.name,
      'should be a domain with at least three segments',
    );
  }
  for (const name of ['sideEffects', 'admissionReviewVersions']) {
    if (!webhook[name]) yield fieldError('Required', `${path}.${name}`);
  }
  if (!url === !service)
    yield fieldError(
      'Required',
      `${path}.clientConfig`,
      'exactly one of url or service is required',
    );
  else if (url && !url.startsWith('https://')) {
    yield invalidValue(
      `${path}.clientConfig.url`,
      url.split(':')[0],
      "'https' is the only allowed URL scheme",
    );
  }
}

const webhookRules: KindRules = {
  versionRequired: true,
  generation: ({ webhooks }) => webhooks,
  validate: ({ webhooks }) =>
    listOf(webhooks).flatMap((webhook, i) => [...validateWebhook(webhook, `webhooks[${i}]`)]),
};

/** A kind that is stored, although a real server would also enforce it. */
function unenforced(rules: KindRules): KindRules {
  return {
    ...rules,
    admit: ({ kind }, { warnings }) =>
      warnings.push(`the in-memory cluster does not enforce a ${kind}`),
  };
}

/** The rules of built-in kinds, by `Kind.group`. A kind that is absent has none of its own. */
export const builtInRules: Readonly<Record<string, KindRules>> = {
  ConfigMap: configMapRules,
  Endpoints: { createOnUpdate: true },
  Event: coreEventRules,
  LimitRange: unenforced({ createOnUpdate: true }),
  Namespace: namespaceRules,
  Node: { createsStatus: true, selectable: ['spec.unschedulable'] },
  PersistentVolume: volumeRules,
  PersistentVolumeClaim: claimRules,
  Pod: podRules,
  PodTemplate: { ...returned, generation: ({ template }) => template },
  ReplicationController: {
    ...withGeneration,
    orphansByDefault: true,
    selectable: ['status.replicas'],
  },
  ResourceQuota: unenforced(returned),
  Secret: secretRules,
  Service: serviceRules,
  ServiceAccount: returned,
  'APIService.apiregistration.k8s.io': { names: 'segment', versionRequired: true },
  'CertificateSigningRequest.certificates.k8s.io': {
    names: 'segment',
    selectable: ['spec.signerName'],
  },
  'ClusterRole.rbac.authorization.k8s.io': rbac,
  'ClusterRoleBinding.rbac.authorization.k8s.io': binding,
  'CronJob.batch': cronJobRules,
  'CSIDriver.storage.k8s.io': { ...returned, versionRequired: true },
  'CSINode.storage.k8s.io': { ...returned, versionRequired: true },
  'CustomResourceDefinition.apiextensions.k8s.io': definitionRules,
  'DaemonSet.apps': workloadRules,
  'Deployment.apps': deploymentRules,
  'DeviceClass.resource.k8s.io': { ...returned, ...withGeneration },
  'EndpointSlice.discovery.k8s.io': {
    generation: ({ endpoints, ports, metadata }) => [endpoints, ports, metadata.labels],
  },
  'Event.events.k8s.io': eventRules,
  'FlowSchema.flowcontrol.apiserver.k8s.io': withGeneration,
  'Ingress.networking.k8s.io': { ...withGeneration, validate: ingressExclusions },
  'IngressClass.networking.k8s.io': withGeneration,
  'IPAddress.networking.k8s.io': { names: 'segment' },
  'Job.batch': jobRules,
  'Lease.coordination.k8s.io': leaseRules,
  'MutatingWebhookConfiguration.admissionregistration.k8s.io': webhookRules,
  'NetworkPolicy.networking.k8s.io': withGeneration,
  'PodDisruptionBudget.policy': {
    ...withGeneration,
    names: 'segment',
    versionRequired: true,
    validate: budgetExclusions,
  },
  'PriorityClass.scheduling.k8s.io': { generation: () => undefined },
  'PriorityLevelConfiguration.flowcontrol.apiserver.k8s.io': withGeneration,
  'ReplicaSet.apps': workloadRules,
  'ResourceClaim.resource.k8s.io': returned,
  'ResourceClaimTemplate.resource.k8s.io': returned,
  'ResourceSlice.resource.k8s.io': { ...returned, ...withGeneration },
  'Role.rbac.authorization.k8s.io': rbac,
  'RoleBinding.rbac.authorization.k8s.io': binding,
  'RuntimeClass.node.k8s.io': { createOnUpdate: true, versionRequired: true },
  'StatefulSet.apps': statefulSetRules,
  'StorageClass.storage.k8s.io': {
    ...returned,
    validate: (object, old) => (old ? [...storageClassChanges(object, old)] : []),
  },
  'ValidatingAdmissionPolicy.admissionregistration.k8s.io': {
    ...withGeneration,
    versionRequired: true,
  },
  'ValidatingAdmissionPolicyBinding.admissionregistration.k8s.io': unenforced({
    ...withGeneration,
    versionRequired: true,
  }),
  'ValidatingWebhookConfiguration.admissionregistration.k8s.io': webhookRules,
  'VolumeAttachment.storage.k8s.io': { ...returned, versionRequired: true },
  'VolumeAttributesClass.storage.k8s.io': returned,
};
