import { fieldText } from '../../../objects/field-selectors.js';
import { field, jsonEqual } from '../../../objects/json.js';
import { isQualifiedName } from '../../../objects/names.js';
import type { Doc } from '../model/document.js';
import { fieldError, invalidValue, type FieldError } from '../model/field-errors.js';
import type { KindRules } from '../model/kind.js';

/** The fields of a core Event that `events.k8s.io` names otherwise. */
const renames = [
  ['involvedObject', 'regarding'],
  ['message', 'note'],
  ['reportingComponent', 'reportingController'],
  ['source', 'deprecatedSource'],
  ['firstTimestamp', 'deprecatedFirstTimestamp'],
  ['lastTimestamp', 'deprecatedLastTimestamp'],
  ['count', 'deprecatedCount'],
] as const;

/** An Event under the field names of the other group, still to be decoded. */
export function renameEvent(event: Doc, apiVersion: string): Doc {
  const result: Doc = { ...event, apiVersion };
  for (const [core, modern] of renames) {
    const [from, to] = apiVersion === 'v1' ? [modern, core] : [core, modern];
    result[to] = event[from];
    delete result[from];
  }
  return result;
}

function* validateEvent(event: Doc): Generator<FieldError> {
  const { namespace } = event.metadata;
  const about = field(event.involvedObject, 'namespace');
  const misplaced = event.eventTime
    ? !about && namespace !== 'default' && namespace !== 'kube-system'
    : (about ?? 'default') !== namespace;
  if (misplaced) {
    yield invalidValue('involvedObject.namespace', about ?? '', 'does not match event.namespace');
  }
  if (!event.eventTime) return;
  for (const name of ['reportingComponent', 'reportingInstance', 'action', 'reason']) {
    if (!event[name]) yield fieldError('Required', name);
  }
  const controller = fieldText(event, 'reportingComponent');
  if (controller && !isQualifiedName(controller)) {
    yield invalidValue(
      'reportingController',
      controller,
      'must be a name such as example.com/widgets',
    );
  }
  const limits = { reportingInstance: 128, action: 128, reason: 128, message: 1024 };
  for (const [name, most] of Object.entries(limits)) {
    if (Buffer.byteLength(fieldText(event, name)) <= most) continue;
    yield invalidValue(name, '', `can have at most ${most} characters`);
  }
}

function* validateSeries({ series }: Doc): Generator<FieldError> {
  if (!series) return;
  if (Number(field(series, 'count')) < 2)
    yield invalidValue('series.count', '', 'should be at least 2');
  if (!field(series, 'lastObservedTime')) yield fieldError('Required', 'series.lastObservedTime');
}

/** Through `events.k8s.io`, only an Event's series and metadata can change. */
function validateUnchanged(event: Doc, old: Doc): FieldError[] {
  return Object.keys({ ...old, ...event })
    .filter(
      (name) => name !== 'series' && name !== 'metadata' && !jsonEqual(event[name], old[name]),
    )
    .map((name) => invalidValue(name, event[name], 'field is immutable'));
}

function referenceFields(name: string): string[] {
  const parts = ['kind', 'namespace', 'name', 'uid', 'apiVersion', 'resourceVersion', 'fieldPath'];
  return parts.map((part) => `${name}.${part}`);
}

export const coreEventRules: KindRules = {
  names: 'segment',
  createOnUpdate: true,
  selectable: [
    ...referenceFields('involvedObject'),
    'reason',
    'reportingComponent',
    'source',
    'type',
  ],
  validate: (event) => [...validateEvent(event)],
};

export const eventRules: KindRules = {
  createOnUpdate: true,
  selectable: [...referenceFields('regarding'), 'reason', 'reportingController', 'type'],
  validate(event, old) {
    const errors = [...validateEvent(renameEvent(event, 'v1'))];
    errors.push(...validateSeries(event));
    if (old)
      return [...errors, ...validateUnchanged(renameEvent(event, 'v1'), renameEvent(old, 'v1'))];
    if (!event.eventTime) errors.push(fieldError('Required', 'eventTime'));
    if (event.type !== 'Normal' && event.type !== 'Warning') {
      errors.push(invalidValue('type', '', 'must be Normal or Warning'));
    }
    return errors;
  },
};
