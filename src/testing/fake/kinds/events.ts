import { field } from '../../../objects/json.js';
import { fieldText } from '../../../objects/selectors.js';
import type { Doc } from '../model/document.js';
import { fault, invalidValue, type Fault } from '../model/faults.js';
import type { KindRules } from '../model/kind.js';
import { byPath } from './selectable.js';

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

function* validateEvent(event: Doc): Generator<Fault> {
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
    if (!event[name]) yield fault('Required', name);
  }
  const limits = { reportingInstance: 128, action: 128, reason: 128, message: 1024 };
  for (const [name, most] of Object.entries(limits)) {
    if (Buffer.byteLength(fieldText(event, name)) <= most) continue;
    yield invalidValue(name, '', `can have at most ${most} characters`);
  }
}

function referenceFields(name: string): string[] {
  const parts = ['kind', 'namespace', 'name', 'uid', 'apiVersion', 'resourceVersion', 'fieldPath'];
  return parts.map((part) => `${name}.${part}`);
}

export const coreEventRules: KindRules = {
  names: 'segment',
  createOnUpdate: true,
  selectable: {
    ...byPath([...referenceFields('involvedObject'), 'reason', 'reportingComponent', 'type']),
    source: (event) =>
      fieldText(event, 'source.component') || fieldText(event, 'reportingComponent'),
  },
  validate: (event) => [...validateEvent(event)],
};

export const eventRules: KindRules = {
  createOnUpdate: true,
  selectable: byPath([...referenceFields('regarding'), 'reason', 'reportingController', 'type']),
  validate(event, old) {
    const faults = [...validateEvent(renameEvent(event, 'v1'))];
    if (old) return faults;
    if (!event.eventTime) faults.push(fault('Required', 'eventTime'));
    if (event.type !== 'Normal' && event.type !== 'Warning') {
      faults.push(invalidValue('type', '', 'must be Normal or Warning'));
    }
    return faults;
  },
};
