// The schemas of the policy kinds. They have every field that Karmada's have, the refused ones
// too, since the API server would drop a field that is missing here without a word.

import { anything, flag, int32, int64, listOf, mapOf, record, text } from './schema.js';

const oneOf = (...values: string[]): object => ({ ...text, enum: values });
/** A choice whose first value is its default. */
const choice = (first: string, ...others: string[]): object => ({
  ...oneOf(first, ...others),
  default: first,
});

const texts = listOf(text);
const requirements = listOf(
  record({ key: text, operator: text, values: texts }, 'key', 'operator'),
);
const labelSelector = {
  ...record({ matchLabels: mapOf(text), matchExpressions: requirements }),
  'x-kubernetes-map-type': 'atomic',
};

const resourceSelectors = listOf(
  record(
    { apiVersion: text, kind: text, namespace: text, name: text, labelSelector },
    'apiVersion',
    'kind',
  ),
);

const affinityFields = {
  labelSelector,
  fieldSelector: record({ matchExpressions: requirements }),
  clusterNames: texts,
  exclude: texts,
};
const affinity = record(affinityFields);
const namedAffinities = (more: Record<string, object> = {}): object =>
  listOf(
    record(
      { affinityName: { ...text, minLength: 1, maxLength: 32 }, ...affinityFields, ...more },
      'affinityName',
    ),
  );

const workloadGroup = record({ groupByLabelKey: text }, 'groupByLabelKey');

const placement = record({
  clusterAffinity: affinity,
  clusterAffinities: namedAffinities({ overflowAffinities: namedAffinities() }),
  clusterTolerations: listOf(
    record({ key: text, operator: text, value: text, effect: text, tolerationSeconds: int64 }),
  ),
  spreadConstraints: listOf(
    record({
      spreadByField: oneOf('cluster', 'region', 'zone', 'provider'),
      spreadByLabel: text,
      minGroups: { type: 'integer' },
      maxGroups: { type: 'integer' },
    }),
  ),
  replicaScheduling: record({
    replicaSchedulingType: choice('Divided', 'Duplicated'),
    replicaDivisionPreference: oneOf('Weighted', 'Aggregated'),
    weightPreference: record({
      staticWeightList: listOf(
        record(
          { targetCluster: affinity, weight: { ...int64, minimum: 1 } },
          'targetCluster',
          'weight',
        ),
      ),
      dynamicWeight: oneOf('AvailableReplicas'),
    }),
  }),
  workloadAffinity: record({ affinity: workloadGroup, antiAffinity: workloadGroup }),
});

const statePreservation = record(
  { rules: listOf(record({ aliasLabelName: text, jsonPath: text }, 'aliasLabelName', 'jsonPath')) },
  'rules',
);

const failover = record({
  application: record(
    {
      decisionConditions: record({ tolerationSeconds: { ...int32, default: 300 } }),
      purgeMode: choice('Gracefully', 'Directly', 'Never'),
      gracePeriodSeconds: int32,
      statePreservation,
    },
    'decisionConditions',
  ),
  cluster: record({ purgeMode: choice('Gracefully', 'Directly'), statePreservation }),
});

export const propagationSchema = record(
  {
    resourceSelectors: { ...resourceSelectors, minItems: 1 },
    placement,
    priority: { ...int32, default: 0 },
    preemption: choice('Never', 'Always'),
    conflictResolution: choice('Abort', 'Overwrite'),
    propagateDeps: flag,
    association: flag,
    preserveResourcesOnDeletion: flag,
    dependentOverrides: texts,
    activationPreference: oneOf('Lazy'),
    schedulerName: { ...text, default: 'default-scheduler' },
    schedulePriority: record(
      { priorityClassSource: oneOf('KubePriorityClass'), priorityClassName: text },
      'priorityClassSource',
      'priorityClassName',
    ),
    suspension: record({
      dispatching: flag,
      dispatchingOnClusters: record({ clusterNames: texts }),
    }),
    failover,
  },
  'resourceSelectors',
);

const operator = oneOf('add', 'remove', 'replace');
const commandOverriders = listOf(
  record(
    { containerName: text, operator: oneOf('add', 'remove'), value: texts },
    'containerName',
    'operator',
  ),
);
const mapOverriders = listOf(record({ operator, value: mapOf(text) }, 'operator', 'value'));
const patches = (path: string): object =>
  listOf(record({ [path]: text, operator, value: anything }, path, 'operator'));

const overriders = record({
  imageOverrider: listOf(
    record(
      {
        component: oneOf('Registry', 'Repository', 'Tag'),
        operator,
        value: text,
        predicate: record({ path: text }, 'path'),
      },
      'component',
      'operator',
    ),
  ),
  commandOverrider: commandOverriders,
  argsOverrider: commandOverriders,
  labelsOverrider: mapOverriders,
  annotationsOverrider: mapOverriders,
  fieldOverrider: listOf(
    record({ fieldPath: text, json: patches('subPath'), yaml: patches('subPath') }, 'fieldPath'),
  ),
  plaintext: patches('path'),
});

export const overrideSchema = record({
  resourceSelectors,
  overrideRules: listOf(record({ targetCluster: affinity, overriders }, 'overriders')),
  targetCluster: affinity,
  overriders,
});
