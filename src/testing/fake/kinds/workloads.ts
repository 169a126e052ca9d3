import { field, valueAt } from '../../../objects/json.js';
import { isLabelValue } from '../../../objects/names.js';
import { matchesLabels, type LabelSelector } from '../../../objects/selectors.js';
import { listOf, recordOf, type Doc, type Metadata } from '../model/document.js';
import {
  fieldError,
  invalidValue,
  unsupportedValue,
  type FieldError,
} from '../model/field-errors.js';
import type { KindRules } from '../model/kind.js';
import { podExclusions, strategyExclusions } from './exclusions.js';
import { changedFields, jobChanges, podChanges, statefulSetChanges } from './immutable.js';
import { nameProblems, validateAnnotations, validateLabels } from './metadata.js';

export const specOnly = (object: Doc): unknown => object.spec;

function negatives(values: Record<string, unknown>, path: string): FieldError[] {
  return Object.entries(values)
    .filter(([, value]) => typeof value === 'number' && value < 0)
    .map(([name, value]) =>
      invalidValue(`${path}.${name}`, value, 'must be greater than or equal to 0'),
    );
}

/** `claimNames` are the volumes that a StatefulSet's claim templates add. */
function* validatePodSpec(
  spec: Record<string, unknown>,
  path: string,
  claimNames: readonly unknown[] = [],
): Generator<FieldError> {
  const containers = listOf<{ name: string; image?: string }>(spec.containers);
  if (containers.length === 0) yield fieldError('Required', `${path}.containers`);
  for (const [i, { name, image }] of containers.entries()) {
    const at = `${path}.containers[${i}]`;
    if (!name) yield fieldError('Required', `${at}.name`);
    for (const problem of name ? nameProblems(name, 'label') : []) {
      yield invalidValue(`${at}.name`, name, problem);
    }
    if (!image) yield fieldError('Required', `${at}.image`);
    for (const [j, mount] of listOf(field(containers[i], 'volumeMounts')).entries()) {
      if (listOf(spec.volumes).some((volume) => volume.name === mount.name)) continue;
      if (claimNames.includes(mount.name)) continue;
      yield fieldError('NotFound', `${at}.volumeMounts[${j}].name`, `"${mount.name as string}"`);
    }
    if (containers.findIndex((other) => other.name === name) < i) {
      yield fieldError('Duplicate', `${at}.name`, `"${name}"`);
    }
  }
  yield* podExclusions(spec, path);
}

interface Template {
  readonly metadata: Metadata;
  readonly spec: Record<string, unknown>;
}

function* validateTemplate(
  { metadata, spec }: Template,
  claimNames: readonly unknown[],
): Generator<FieldError> {
  yield* validateLabels(metadata.labels, 'spec.template.labels');
  yield* validateAnnotations(metadata.annotations, 'spec.template.annotations');
  yield* validatePodSpec(spec, 'spec.template.spec', claimNames);
}

function* validateWorkload(object: Doc): Generator<FieldError> {
  const spec = recordOf(object.spec);
  const selector = spec.selector as LabelSelector | null;
  const template = spec.template as Template;
  const { labels } = template.metadata;
  yield* negatives(spec, 'spec');
  if (!selector) yield fieldError('Required', 'spec.selector');
  else if (!selector.matchLabels && !selector.matchExpressions) {
    yield invalidValue('spec.selector', selector, 'an empty selector is invalid');
  }
  try {
    if (!selector || !matchesLabels(selector, labels)) {
      const detail = '`selector` does not match template `labels`';
      yield invalidValue('spec.template.metadata.labels', labels, detail);
    }
  } catch {
    yield invalidValue('spec.selector', selector, 'invalid label selector');
  }
  const claimNames = listOf(spec.volumeClaimTemplates).map((it) => field(it.metadata, 'name'));
  yield* validateTemplate(template, claimNames);
  yield* validateRestartPolicy(object.kind, template.spec.restartPolicy);
  yield* strategyExclusions(object);
}

function* validateRestartPolicy(kind: unknown, policy: unknown): Generator<FieldError> {
  const path = 'spec.template.spec.restartPolicy';
  if (kind !== 'Job' && policy !== 'Always') yield unsupportedValue(path, policy, ['Always']);
  if (kind === 'Job' && policy === 'Always')
    yield fieldError('Required', path, 'valid values: "OnFailure", "Never"');
}

function* validateCounts(status: Record<string, unknown>): Generator<FieldError> {
  const bounds = [
    ['updatedReplicas', 'replicas'],
    ['readyReplicas', 'replicas'],
    ['availableReplicas', 'replicas'],
    ['availableReplicas', 'readyReplicas'],
  ] as const;
  yield* negatives(status, 'status');
  for (const [name, bound] of bounds) {
    if (Number(status[name] ?? 0) <= Number(status[bound] ?? 0)) continue;
    yield invalidValue(
      `status.${name}`,
      status[name] ?? 0,
      `cannot be greater than status.${bound}`,
    );
  }
}

function rulesWith(changes: (object: Doc, old: Doc) => FieldError[]): KindRules {
  return {
    generation: specOnly,
    validate: (object, old, { subresource }) =>
      subresource === 'status'
        ? [...validateCounts(recordOf(object.status))]
        : [...validateWorkload(object), ...(old ? changes(object, old) : [])],
  };
}

export const workloadRules = rulesWith((object, old) =>
  changedFields(object, old, ['spec.selector']),
);

export const statefulSetRules: KindRules = { ...rulesWith(statefulSetChanges), names: 'label' };

export const deploymentRules: KindRules = {
  ...workloadRules,
  generation: ({ spec, metadata }) => [spec, metadata.annotations],
  keptByStatus: [['metadata', 'labels']],
};

export const jobRules: KindRules = {
  generation: specOnly,
  orphansByDefault: true,
  selectable: ['status.successful'],
  prepare({ metadata, spec }, old) {
    if (old || field(spec, 'manualSelector')) return;
    const { name, uid } = metadata;
    const template = valueAt(spec, ['template', 'metadata']) as Metadata;
    const matchLabels = { 'batch.kubernetes.io/controller-uid': uid! };
    const named = {
      'batch.kubernetes.io/job-name': name!,
      'job-name': name!,
      'controller-uid': uid!,
    };
    template.labels = { ...matchLabels, ...named, ...template.labels };
    recordOf(spec).selector ??= { matchLabels };
    if (isLabelValue(name ?? '')) metadata.labels ??= template.labels;
  },
  validate(job, old, { subresource }) {
    if (subresource) return [];
    return [...validateWorkload(job), ...(old ? jobChanges(job, old) : [])];
  },
};

const cronJobPodPath = 'spec.jobTemplate.spec.template.spec';

export const cronJobRules: KindRules = {
  generation: specOnly,
  validate: (job) => [...podExclusions(valueAt(job, cronJobPodPath.split('.')), cronJobPodPath)],
};

export const podRules: KindRules = {
  generation: specOnly,
  returnsDeleted: true,
  selectable: [
    'spec.host',
    'spec.hostNetwork',
    'spec.nodeName',
    'spec.restartPolicy',
    'spec.schedulerName',
    'spec.serviceAccountName',
    'status.nominatedNodeName',
    'status.phase',
    'status.podIP',
  ],
  prepare(pod, old) {
    if (!old) pod.status = { phase: 'Pending' };
  },
  validate: (pod, old) => [
    ...validatePodSpec(recordOf(pod.spec), 'spec'),
    ...(old ? podChanges(pod, old) : []),
  ],
  // A Pod on a node waits for its kubelet, which a test plays by deleting with no grace period.
  gracePeriod({ spec, status }, requested) {
    const phase = field(status, 'phase');
    if (!field(spec, 'nodeName') || phase === 'Succeeded' || phase === 'Failed') return 0;
    return requested ?? Number(field(spec, 'terminationGracePeriodSeconds'));
  },
};
