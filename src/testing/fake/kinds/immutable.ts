// The fields that an update may not change. The words follow the real ones, since clients match on them.
import { field, jsonEqual, valueAt } from '../../../objects/json.js';
import { listOf, recordOf, withValueAt, type Doc } from '../model/document.js';
import { fieldError, invalidValue, type FieldError } from '../model/field-errors.js';

type Spec = Record<string, unknown>;

/** One cause for each of the dotted paths whose value differs from the stored one. */
export function changedFields(
  object: Doc,
  old: Doc | undefined,
  paths: readonly string[],
  detail = 'field is immutable',
): FieldError[] {
  return paths.flatMap((path) => {
    const [value, before] = [object, old].map((it) => valueAt(it, path.split('.')));
    return !old || jsonEqual(value, before) ? [] : [invalidValue(path, value, detail)];
  });
}

function without(value: unknown, paths: readonly string[]): unknown {
  return paths.reduce((rest, path) => withValueAt(rest, path.split('.'), undefined), value);
}

function differApartFrom(value: unknown, before: unknown, paths: readonly string[]): boolean {
  return !jsonEqual(without(value, paths), without(before, paths));
}

const mutableInStatefulSet = [
  'replicas',
  'ordinals',
  'template',
  'updateStrategy',
  'revisionHistoryLimit',
  'persistentVolumeClaimRetentionPolicy',
  'minReadySeconds',
];

export function statefulSetChanges({ spec }: Doc, old: Doc): FieldError[] {
  if (!differApartFrom(spec, old.spec, mutableInStatefulSet)) return [];
  const names = mutableInStatefulSet.map((name) => `'${name}'`);
  const detail = `updates to statefulset spec for fields other than ${names.slice(0, -1).join(', ')} and ${names.at(-1)} are forbidden`;
  return [fieldError('Forbidden', 'spec', detail)];
}

/** What a queueing controller may set in a Job that it has not started yet. */
const mutableBeforeStart = [
  'metadata.labels',
  'metadata.annotations',
  'spec.nodeSelector',
  'spec.tolerations',
  'spec.schedulingGates',
  'spec.affinity.nodeAffinity',
];

export function* jobChanges(job: Doc, old: Doc): Generator<FieldError> {
  const [spec, before] = [recordOf(job.spec), recordOf(old.spec)];
  if (spec.completionMode !== 'Indexed') yield* changedFields(job, old, ['spec.completions']);
  else if (spec.completions !== before.completions && spec.completions !== spec.parallelism) {
    const detail = 'can only be modified in tandem with spec.parallelism';
    yield invalidValue('spec.completions', spec.completions, detail);
  }
  const isHeld = before.suspend && !field(old.status, 'startTime');
  if (differApartFrom(spec.template, before.template, isHeld ? mutableBeforeStart : [])) {
    yield invalidValue('spec.template', spec.template, 'field is immutable');
  }
  yield* changedFields(job, old, [
    'spec.selector',
    'spec.completionMode',
    'spec.podFailurePolicy',
    'spec.backoffLimitPerIndex',
    'spec.managedBy',
    'spec.successPolicy',
  ]);
}

function fixedPartOfPod(spec: Spec, before: Spec): unknown {
  const noImages = (list: unknown): unknown => listOf(list).map((it) => without(it, ['image']));
  const isGated = listOf(before.schedulingGates).length > 0;
  return without(
    {
      ...spec,
      containers: noImages(spec.containers),
      initContainers: noImages(spec.initContainers),
    },
    [
      'activeDeadlineSeconds',
      'tolerations',
      'schedulingGates',
      ...(isGated ? ['nodeSelector', 'affinity.nodeAffinity'] : []),
    ],
  );
}

/** The fields of a Pod that may change in one direction only. */
function* oneWayChanges(spec: Spec, before: Spec): Generator<FieldError> {
  const [deadline, was] = [spec.activeDeadlineSeconds, before.activeDeadlineSeconds];
  if (was && (!deadline || Number(deadline) > Number(was))) {
    const detail = deadline
      ? 'must be less than or equal to previous value'
      : 'must not update from a positive integer to nil value';
    yield invalidValue('spec.activeDeadlineSeconds', deadline, detail);
  }
  const isKept = (old: unknown): boolean =>
    listOf(spec.tolerations).some((it) => !differApartFrom(it, old, ['tolerationSeconds']));
  if (!listOf(before.tolerations).every(isKept)) {
    const detail = 'existing toleration can not be modified except its tolerationSeconds';
    yield fieldError('Forbidden', 'spec.tolerations', detail);
  }
  for (const [i, { name }] of listOf<{ name: string }>(spec.schedulingGates).entries()) {
    if (listOf(before.schedulingGates).some((it) => it.name === name)) continue;
    const detail = `only deletion is allowed, but found new scheduling gate '${name}'`;
    yield fieldError('Forbidden', `spec.schedulingGates[${i}].name`, detail);
  }
}

export function podChanges(pod: Doc, old: Doc): FieldError[] {
  const [spec, before] = [recordOf(pod.spec), recordOf(old.spec)];
  for (const name of ['containers', 'initContainers']) {
    if (listOf(spec[name]).length === listOf(before[name]).length) continue;
    return [
      fieldError('Forbidden', `spec.${name}`, 'pod updates may not add or remove containers'),
    ];
  }
  const errors = [...oneWayChanges(spec, before)];
  if (jsonEqual(fixedPartOfPod(spec, before), fixedPartOfPod(before, before))) return errors;
  const detail =
    'pod updates may not change fields other than `spec.containers[*].image`,`spec.initContainers[*].image`,`spec.activeDeadlineSeconds`,`spec.tolerations` (only additions to existing tolerations),`spec.terminationGracePeriodSeconds` (allow it to be set to 1 if it was previously negative)';
  return [...errors, fieldError('Forbidden', 'spec', detail)];
}

/** The fields of a volume's spec that are not its source. */
const besideVolumeSource = [
  'accessModes',
  'capacity',
  'claimRef',
  'csi.controllerExpandSecretRef',
  'mountOptions',
  'nodeAffinity',
  'persistentVolumeReclaimPolicy',
  'storageClassName',
  'volumeAttributesClassName',
  'volumeMode',
];

export function* volumeChanges({ spec }: Doc, old: Doc): Generator<FieldError> {
  if (differApartFrom(spec, old.spec, besideVolumeSource)) {
    const path = 'spec.persistentvolumesource';
    yield fieldError('Forbidden', path, `${path} is immutable after creation`);
  }
  for (const name of ['volumeMode', 'nodeAffinity']) {
    const [value, before] = [field(spec, name), field(old.spec, name)];
    if (before && !jsonEqual(value, before)) yield invalidValue(name, value, 'field is immutable');
  }
}

export function* storageClassChanges(object: Doc, old: Doc): Generator<FieldError> {
  for (const name of ['parameters', 'provisioner', 'reclaimPolicy']) {
    if (jsonEqual(object[name], old[name])) continue;
    yield fieldError('Forbidden', name, `updates to ${name} are forbidden.`);
  }
  yield* changedFields(object, old, ['volumeBindingMode']);
}
