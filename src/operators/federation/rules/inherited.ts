// An inherited copy is one that KubeFed or kubeloop 0.1.0 wrote. They ignored some of what a template
// stated. Such a value is dormant: it is withheld while the template is the one that they last saw,
// since an upgrade must not change a running Service.
//
// Each such copy has a note in an annotation of the PropagatedVersion. A record that they wrote has no
// annotations, and all of its copies are inherited. A copy that is applied while something is withheld
// also names the template in an annotation of its own, for a host that has lost its records.

import { isDeepStrictEqual } from 'node:util';
import type { KubernetesObject } from '../../../index.js';
import { isRecord } from '../../shared.js';
import type { PropagatedVersion } from '../api/core.js';
import type { FederatedObject } from '../api/federated.js';
import { kubeloopAnnotations } from '../api/names.js';
import { hashOf } from './hashes.js';
import { at, byText, without, pointerOf, type Json } from './json.js';
import { showsCopy } from './status.js';

export interface InheritedCopy {
  /** One of the {@link TemplateIds} of the template that the earlier controller last saw. */
  readonly template: string;
  /** Noted where a generation is the copy's version, since a new object starts at 1 again. */
  readonly uid?: string;
  /** The copy has been applied since, so its `managedFields` tell whether it is in sync. */
  readonly isApplied?: boolean;
  /** It has got a later template, which a rollback may yet undo. */
  readonly isWoken?: boolean;
  /** The annotations of the old template that were withheld. */
  readonly annotations?: readonly string[];
  /** The fields of the old template that the member has refused as unknown. */
  readonly unknown?: readonly string[];
}

/** Hashes of a template. Scaling is no edit, but KubeFed recorded only the hash of the whole. */
export interface TemplateIds {
  readonly whole: string;
  readonly unscaled: string;
}

export function templateIdsOf(template: Json | undefined): TemplateIds {
  if (!template) return { whole: '', unscaled: '' };
  const { spec } = template;
  const unscaled = isRecord(spec) ? { ...template, spec: without(spec, ['replicas']) } : template;
  return { whole: hashOf(template), unscaled: hashOf(unscaled) };
}

export function isDormant({ template }: InheritedCopy, { whole, unscaled }: TemplateIds): boolean {
  return template === whole || template === unscaled;
}

/** The notes, with the hash that outlasts scaling for those of this template. */
export function withUnscaledIds(
  copies: InheritedCopies,
  template: Json | undefined,
): InheritedCopies {
  if (copies.size === 0) return copies;
  const ids = templateIdsOf(template);
  return new Map(
    [...copies].map(([name, it]) => [
      name,
      isDormant(it, ids) ? { ...it, template: ids.unscaled } : it,
    ]),
  );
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
  const template = stored?.status?.templateVersion ?? (isEdited ? 'edited' : templateHash);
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

/** Takes these annotations out of the draft where they would change the copy, and returns those. */
export function withholdAnnotations(
  draft: Json,
  names: readonly string[],
  live: KubernetesObject,
  { isWoken, annotations = [] }: InheritedCopy,
): string[] {
  const stated = at(draft, 'metadata', 'annotations') as Json;
  const withheld = names.filter((name) =>
    isWoken
      ? annotations.includes(name)
      : at(stated, name) !== at(live, 'metadata', 'annotations', name),
  );
  for (const name of withheld) delete stated[name];
  return withheld;
}

/** Gives a Service's draft the copy's addresses and node ports, and returns the pointers that differed. */
export function withholdAddresses(draft: Json, live: KubernetesObject): string[] {
  const withheld: string[] = [];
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

/**
 * Keeps the last of each container's variables of one name, which is the one that counts. A
 * replacement could have several, and an apply cannot. One that builds on an earlier one stays.
 */
export function dropShadowedVariables(value: unknown): void {
  if (Array.isArray(value)) for (const item of value) dropShadowedVariables(item);
  if (!isRecord(value)) return;
  const { env } = value;
  if (!Array.isArray(env) || !('image' in value))
    return Object.values(value).forEach(dropShadowedVariables);
  value.env = env.filter((item, index) => {
    const name = at(item, 'name');
    const later = env.slice(index + 1);
    const next = later.findIndex((it) => at(it, 'name') === name);
    const isUsed = (it: unknown): boolean => String(at(it, 'value')).includes(`$(${String(name)})`);
    return next < 0 || later.slice(0, next + 1).some(isUsed);
  });
}
