// An inherited copy is one that KubeFed or kubeloop 0.1.0 wrote. They replaced a copy whole, and
// ignored some of what a template stated. Two things follow until it is first applied in full:
//
// - Their field managers hold its fields, so the apply must inherit those to remove any.
// - A value that they ignored is withheld while the template is the one that they last saw, since
//   an upgrade must not change a running Service.
//
// The list is an annotation of the PropagatedVersion. A record that they wrote has no annotations,
// and all of its copies are inherited.

import { isDeepStrictEqual } from 'node:util';
import type { KubernetesObject, ManagedFieldsEntry } from '../../../index.js';
import { isRecord } from '../../shared.js';
import type { PropagatedVersion } from '../api/core.js';
import type { FederatedObject } from '../api/federated.js';
import { kubeloopAnnotations, managedLabel } from '../api/names.js';
import { at, byText, pointerOf, type Json } from './json.js';
import { showsCopy } from './status.js';

export interface InheritedCopy {
  /** The hash of the template that the earlier program last saw. */
  readonly template: string;
  /** Noted where a generation is the copy's version, since a new object starts at 1 again. */
  readonly uid?: string;
  /** The fields of that template which the member has refused as unknown. */
  readonly unknown?: readonly string[];
}

export type InheritedCopies = ReadonlyMap<string, InheritedCopy>;

/** The inherited copies by member. `templateHash` is that of the object's present template. */
export function inheritedCopies(
  { metadata, status }: FederatedObject,
  stored: PropagatedVersion | undefined,
  templateHash: string,
): InheritedCopies {
  const { annotations = {} } = stored?.metadata ?? {};
  if (kubeloopAnnotations.placedOn in annotations)
    return parseInherited(annotations[kubeloopAnnotations.inherited]);
  const isEdited = status?.observedGeneration !== metadata.generation;
  const template = stored?.status?.templateVersion ?? (isEdited ? '' : templateHash);
  const names = [
    ...(stored?.status?.clusterVersions ?? []).map(({ clusterName }) => clusterName),
    ...(status?.clusters ?? []).filter(showsCopy).map(({ name }) => name),
  ];
  return new Map(names.map((name) => [name, { template }]));
}

function parseInherited(text = '{}'): InheritedCopies {
  try {
    const entries = Object.entries(JSON.parse(text) as Json);
    const valid = entries.filter(([, it]) => typeof at(it, 'template') === 'string');
    return new Map(valid as [string, InheritedCopy][]);
  } catch {
    return new Map();
  }
}

export function formatInherited(copies: InheritedCopies): string {
  return JSON.stringify(Object.fromEntries([...copies].sort(([a], [b]) => byText(a, b))));
}

const ownManager = /^federation[^/]*\/sync-/;
const kubefedManagers = ['controller-manager', 'hyperfed'];

export function holdsLabel({ fieldsV1 }: ManagedFieldsEntry): boolean {
  return at(fieldsV1, 'f:metadata', 'f:labels', `f:${managedLabel}`) !== undefined;
}

/**
 * Whether the entry of an inherited copy is that of an earlier federation controller. KubeFed's
 * manager is named after its binary, so it is known by the label, unless a person set that.
 */
export function isEarlierWriter(entry: ManagedFieldsEntry): boolean {
  const { manager = '', operation } = entry;
  if (operation !== 'Update') return false;
  return ownManager.test(manager) || (holdsLabel(entry) && !manager.startsWith('kubectl'));
}

/** For a copy that the host has no record of. It must have its `managedFields`. */
export function looksInherited({ metadata: { managedFields = [] } }: KubernetesObject): boolean {
  return managedFields.some((entry) => {
    const { manager = '', operation } = entry;
    const isKnown = ownManager.test(manager) || kubefedManagers.includes(manager);
    return isKnown && operation === 'Update' && holdsLabel(entry);
  });
}

/**
 * Takes out of the draft what would change the copy and was ignored until now: these annotations,
 * and a Service's addresses and node ports. Returns their pointers.
 */
export function withholdIgnored(
  draft: Json,
  live: KubernetesObject,
  annotations: readonly string[],
): string[] {
  const withheld: string[] = [];
  const stated = at(draft, 'metadata', 'annotations') as Json;
  for (const name of annotations) {
    if (at(stated, name) === at(live, 'metadata', 'annotations', name)) continue;
    delete stated[name];
    withheld.push(pointerOf(['metadata', 'annotations', name]));
  }
  if (live.kind !== 'Service') return withheld;

  const keep = (ours: unknown, theirs: unknown, path: string[], name: string): void => {
    const [wanted, present] = [at(ours, name), at(theirs, name)];
    if (!isRecord(ours) || !wanted || !present || isDeepStrictEqual(wanted, present)) return;
    ours[name] = structuredClone(present);
    withheld.push(pointerOf([...path, name]));
  };
  for (const name of ['clusterIP', 'clusterIPs', 'healthCheckNodePort'])
    keep(draft.spec, at(live, 'spec'), ['spec'], name);
  const portsOf = (it: unknown): unknown[] => [at(it, 'spec', 'ports')].flat();
  for (const [index, port] of portsOf(draft).entries()) {
    const same = portsOf(live).find((other) =>
      ['name', 'protocol', 'port'].every((name) => at(other, name) === at(port, name)),
    );
    keep(port, same, ['spec', 'ports', String(index)], 'nodePort');
  }
  return withheld;
}

/** Removes a field that a server has named, such as `spec.ports[port=80].prot`, from every item. */
export function removeNamedField(value: unknown, named: string): void {
  const path = named.replace(/\[[^\]]*\]/g, '');
  if (Array.isArray(value)) for (const item of value) removeNamedField(item, path);
  if (!isRecord(value)) return;
  delete value[path];
  for (const [name, part] of Object.entries(value))
    if (path.startsWith(`${name}.`)) removeNamedField(part, path.slice(name.length + 1));
}
