import {
  checkDataSource,
  settleDataSource,
  showDataSource,
  type DataSourceFields,
} from '../../../objects/data-source.js';
import { field, jsonEqual, valueAt } from '../../../objects/json.js';
import { parseQuantity } from '../../../objects/quantity.js';
import {
  addFinalizer,
  compareText,
  listOf,
  recordOf,
  storedForm,
  timestamp,
  withValueAt,
  type Doc,
} from '../model/document.js';
import {
  fieldError,
  invalidValue,
  unsupportedValue,
  type FieldError,
} from '../model/field-errors.js';
import type { KindRules } from '../model/kind.js';
import { forbidden } from '../model/status.js';
import type { Store } from '../model/store.js';
import { volumeChanges } from './immutable.js';
import { nameProblems } from './metadata.js';

export const claimProtection = 'kubernetes.io/pvc-protection';
export const volumeProtection = 'kubernetes.io/pv-protection';

const accessModes = ['ReadOnlyMany', 'ReadWriteMany', 'ReadWriteOnce', 'ReadWriteOncePod'];
const classAnnotation = 'volume.beta.kubernetes.io/storage-class';
const storagePath = ['resources', 'requests', 'storage'];

type Spec = Record<string, unknown> & DataSourceFields;

const specOf = (claim: Doc): Spec => claim.spec as Spec;

function withSources(claim: Doc, { dataSource, dataSourceRef }: DataSourceFields): Spec {
  return {
    ...specOf(claim),
    dataSource: dataSource && { apiGroup: null, ...dataSource },
    dataSourceRef: dataSourceRef && { apiGroup: null, ...dataSourceRef },
  };
}

function sizeOf(spec: Spec): number | undefined {
  const text = valueAt(spec, storagePath);
  return typeof text === 'string' ? parseQuantity(text) : undefined;
}

function* validateSpec(spec: Spec, old: Spec | undefined): Generator<FieldError> {
  const modes = listOf<string>(spec.accessModes);
  if (modes.length === 0)
    yield fieldError('Required', 'spec.accessModes', 'at least 1 access mode is required');
  for (const mode of modes) {
    if (!accessModes.includes(mode)) yield unsupportedValue('spec.accessModes', mode, accessModes);
  }
  if (modes.includes('ReadWriteOncePod') && new Set(modes).size > 1) {
    yield fieldError(
      'Forbidden',
      'spec.accessModes',
      'ReadWriteOncePod excludes other access modes',
    );
  }
  const size = sizeOf(spec);
  if (size === undefined) yield fieldError('Required', 'spec.resources[storage]');
  else if (size <= 0) {
    yield invalidValue(
      'spec.resources[storage]',
      valueAt(spec, storagePath),
      'must be greater than zero',
    );
  }
  const className = spec.storageClassName as string | undefined;
  for (const problem of className ? nameProblems(className) : []) {
    yield invalidValue('spec.storageClassName', className, problem);
  }
  if (spec.volumeMode !== 'Block' && spec.volumeMode !== 'Filesystem') {
    yield unsupportedValue('spec.volumeMode', spec.volumeMode, ['Block', 'Filesystem']);
  }
  for (const cause of checkDataSource(
    showDataSource(spec, asStored),
    old && showDataSource(old, asStored),
  )) {
    yield fieldError(
      cause.type === 'FieldValueRequired' ? 'Required' : 'Invalid',
      cause.field,
      cause.detail,
    );
  }
}

const asStored = { AnyVolumeDataSource: false };

function* validateChange(claim: Doc, old: Doc): Generator<FieldError> {
  const [spec, before] = [specOf(claim), specOf(old)];
  const bound = field(claim.status, 'phase') === 'Bound';
  const fixedPart = (value: Spec): unknown => ({
    ...withValueAt(value, storagePath, bound ? undefined : sizeOf(value)),
    volumeName: before.volumeName && value.volumeName,
    storageClassName: before.storageClassName === undefined ? undefined : value.storageClassName,
    volumeAttributesClassName: bound ? undefined : value.volumeAttributesClassName,
  });
  if (!jsonEqual(fixedPart(spec), fixedPart(before))) {
    const detail =
      'spec is immutable after creation except resources.requests and volumeAttributesClassName for bound claims';
    yield fieldError('Forbidden', 'spec', detail);
  }
  const size = sizeOf(spec) ?? 0;
  const capacity = parseQuantity(
    (valueAt(old, ['status', 'capacity', 'storage']) as string) ?? '0',
  );
  if (size < (sizeOf(before) ?? 0) && size <= capacity) {
    yield fieldError(
      'Forbidden',
      'spec.resources.requests.storage',
      'field can not be less than status.capacity',
    );
  }
  if (spec.volumeMode !== before.volumeMode) {
    yield invalidValue('volumeMode', spec.volumeMode, 'field is immutable');
  }
  const annotated = claim.metadata.annotations?.[classAnnotation];
  const wasAnnotated = old.metadata.annotations?.[classAnnotation];
  // The class may move from the annotation into the spec.
  const hasMoved = !annotated && !before.storageClassName && spec.storageClassName === wasAnnotated;
  if (annotated !== wasAnnotated && !hasMoved) {
    yield invalidValue(`metadata.annotations.${classAnnotation}`, annotated, 'field is immutable');
  }
}

/** The admission plugin PersistentVolumeClaimResize, which comes after validation. */
function admitResize(claim: Doc, old: Doc, store: Store): void {
  if (sizeOf(specOf(claim))! <= sizeOf(specOf(old))!) return;
  const name = old.metadata.annotations?.[classAnnotation] ?? specOf(old).storageClassName;
  const classes = store.all('storageclasses.storage.k8s.io');
  if (classes.some((it) => it.metadata.name === name && it.allowVolumeExpansion)) return;
  throw forbidden(
    { group: '', plural: 'persistentvolumeclaims' },
    claim.metadata.name!,
    'only dynamically provisioned pvc can be resized and the storageclass that provisions the pvc must support resize',
  );
}

export const claimRules: KindRules = {
  returnsDeleted: true,
  admit(claim, { store }) {
    addFinalizer(claim, claimProtection);
    const spec = specOf(claim);
    const annotated = claim.metadata.annotations?.[classAnnotation];
    if ((spec.storageClassName ?? annotated) !== undefined) return;
    spec.storageClassName = store
      .all('storageclasses.storage.k8s.io')
      .map(({ metadata }) => metadata)
      .filter(
        ({ annotations }) =>
          annotations?.['storageclass.kubernetes.io/is-default-class'] === 'true',
      )
      .sort(
        (a, b) =>
          compareText(b.creationTimestamp!, a.creationTimestamp!) || compareText(a.name!, b.name!),
      )[0]?.name;
  },
  prepare(claim, old, { gates, subresource }) {
    if (subresource) return;
    // A new claim is stored without its phase.
    if (!old) claim[storedForm] = {};
    const request = { gates, spec: specOf(claim), old: old && specOf(old) };
    claim.spec = withSources(claim, settleDataSource(request));
  },
  validate(claim, old, { gates, subresource, store }) {
    if (subresource) return [];
    const shown = old && claimRules.show!(old, gates);
    const errors = [
      ...validateSpec(specOf(claim), shown && specOf(shown)),
      ...(shown ? validateChange(claim, shown) : []),
    ];
    if (old && errors.length === 0) admitResize(claim, old, store);
    return errors;
  },
  show: (claim, gates) => ({
    ...claim,
    spec: withSources(claim, showDataSource(specOf(claim), gates)),
  }),
};

export const volumeRules: KindRules = {
  returnsDeleted: true,
  admit: (volume) => addFinalizer(volume, volumeProtection),
  validate: (volume, old) => (old ? [...volumeChanges(volume, old)] : []),
  prepare(volume, old) {
    const status = recordOf(volume.status);
    const since = field(old?.status, 'lastPhaseTransitionTime');
    const moved = status.phase !== field(old?.status, 'phase');
    const given = status.lastPhaseTransitionTime ?? since;
    volume.status = {
      ...status,
      lastPhaseTransitionTime: moved && given === since ? timestamp() : given,
    };
  },
};
