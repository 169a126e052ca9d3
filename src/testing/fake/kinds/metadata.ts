import {
  isDnsLabel,
  isDnsSubdomain,
  isLabelValue,
  isQualifiedName,
} from '../../../objects/names.js';
import type { OwnerReference, StringMap } from '../../../objects/types.js';
import type { Metadata } from '../model/document.js';
import { fault, invalidValue, type Fault } from '../model/faults.js';
import type { Kind, KindRules } from '../model/kind.js';

const mostAnnotationBytes = 256 * 1024;
const standardFinalizers = ['kubernetes', 'orphan', 'foregroundDeletion'];

/** What is wrong with a name. Like the real server, it gives one line for each rule. */
export function nameProblems(name: string, rule: KindRules['names'] = 'subdomain'): string[] {
  if (rule === 'segment') {
    if (name === '.' || name === '..') return [`may not be '${name}'`];
    return ['/', '%']
      .filter((sign) => name.includes(sign))
      .map((sign) => `may not contain '${sign}'`);
  }
  const longest = rule === 'subdomain' ? 253 : 63;
  const problems = name.length > longest ? [`must be no more than ${longest} characters`] : [];
  const parts = rule === 'subdomain' ? name.split('.') : [name];
  const wellFormed = parts.every((part) => /^(?!-)[-a-z0-9]+(?<!-)$/.test(part));
  if (!wellFormed || (rule === 'service' && /^\d/.test(name))) {
    const standard = rule === 'service' ? 'RFC 1035 label' : `RFC 1123 ${rule}`;
    const signs = rule === 'subdomain' ? "'-' and '.'" : "and '-'";
    const first = rule === 'service' ? ', and no digit first' : '';
    problems.push(
      `must be a lowercase ${standard}: a-z, 0-9, ${signs}, with a letter or digit at each end${first}`,
    );
  }
  return problems;
}

function labelTextProblems(text: string): string[] {
  const syntax =
    "must consist of letters, digits, '-', '_' and '.', with a letter or digit at each end";
  return [
    ...(text.length > 63 ? ['must be no more than 63 characters'] : []),
    ...(/^(?![-_.])[-\w.]+(?<![-_.])$/.test(text) ? [] : [syntax]),
  ];
}

function keyProblems(key: string): string[] {
  if (isQualifiedName(key)) return [];
  const [name = '', prefix, ...more] = key.split('/').reverse();
  if (more.length > 0) return ["must be a name with at most one '/', after a domain"];
  const ofPrefix = prefix === undefined || isDnsSubdomain(prefix) ? [] : nameProblems(prefix);
  return [
    ...ofPrefix.map((problem) => `prefix part ${problem}`),
    ...(name ? [] : ['name part must be non-empty']),
    ...labelTextProblems(name).map((problem) => `name part ${problem}`),
  ];
}

function faultsAt(path: string, value: string, problems: string[]): Fault[] {
  return problems.map((problem) => invalidValue(path, value, problem));
}

export function validateLabels(labels: StringMap | undefined, path: string): Fault[] {
  return Object.entries(labels ?? {}).flatMap(([key, value]) => [
    ...faultsAt(path, key, keyProblems(key)),
    ...faultsAt(path, value, isLabelValue(value) ? [] : labelTextProblems(value)),
  ]);
}

export function validateAnnotations(annotations: StringMap | undefined, path: string): Fault[] {
  const pairs = Object.entries(annotations ?? {});
  const faults = pairs.flatMap(([key]) => faultsAt(path, key, keyProblems(key.toLowerCase())));
  const size = pairs.flat().reduce((sum, text) => sum + Buffer.byteLength(text), 0);
  if (size <= mostAnnotationBytes) return faults;
  return [...faults, fault('TooLong', path, `may not be more than ${mostAnnotationBytes} bytes`)];
}

function validateOwners(references: readonly OwnerReference[] = []): Fault[] {
  const path = 'metadata.ownerReferences';
  const faults = references.flatMap((reference) => [
    ...(/^([^/]*\/)?[^/]+$/.test(reference.apiVersion)
      ? []
      : [invalidValue(`${path}.apiVersion`, reference.apiVersion, 'version must not be empty')]),
    ...(['kind', 'name', 'uid'] as const)
      .filter((part) => !reference[part])
      .map((part) => invalidValue(`${path}.${part}`, '', 'must not be empty')),
    ...(reference.apiVersion === 'v1' && reference.kind === 'Event'
      ? [invalidValue(path, reference, 'an Event cannot be an owner')]
      : []),
  ]);
  const [first, ...rivals] = references
    .filter(({ controller }) => controller)
    .map(({ kind, name }) => `${kind}/${name}`);
  for (const rival of rivals) {
    const detail = `Only one reference can have Controller set to true. Found "true" in references for ${first} and ${rival}`;
    faults.push(invalidValue(path, references, detail));
  }
  return faults;
}

function validateFinalizers(finalizers: readonly string[] = []): Fault[] {
  const path = 'metadata.finalizers';
  const faults = finalizers.flatMap((name) => faultsAt(path, name, keyProblems(name)));
  if (finalizers.includes('orphan') && finalizers.includes('foregroundDeletion')) {
    faults.push(invalidValue(path, finalizers, 'orphan and foregroundDeletion exclude each other'));
  }
  return faults;
}

export function isUnqualified(finalizer: string): boolean {
  return !finalizer.includes('/') && !standardFinalizers.includes(finalizer);
}

/** The checks of every write. */
export function validateMetadata(metadata: Metadata, names: KindRules['names']): Fault[] {
  const { name = '', generateName, namespace, generation = 0 } = metadata;
  const prefix = generateName?.replace(/(?<=.)-$/, 'a');
  return [
    ...(prefix
      ? faultsAt('metadata.generateName', generateName!, nameProblems(prefix, names))
      : []),
    ...(name
      ? faultsAt('metadata.name', name, nameProblems(name, names))
      : [fault('Required', 'metadata.name', 'name or generateName is required')]),
    ...(namespace && !isDnsLabel(namespace)
      ? faultsAt('metadata.namespace', namespace, nameProblems(namespace, 'label'))
      : []),
    ...(generation < 0
      ? [invalidValue('metadata.generation', generation, 'must be greater than or equal to 0')]
      : []),
    ...validateLabels(metadata.labels, 'metadata.labels'),
    ...validateAnnotations(metadata.annotations, 'metadata.annotations'),
    ...validateOwners(metadata.ownerReferences),
    ...validateFinalizers(metadata.finalizers),
  ];
}

/** The check that only the older built-in kinds make. */
export function validateFinalizerNames(kind: Kind, metadata: Metadata): Fault[] {
  if (kind.custom || kind.group === 'apiextensions.k8s.io') return [];
  const detail = 'name is neither a standard finalizer name nor is it fully qualified';
  return (metadata.finalizers ?? []).flatMap((name, i) =>
    isUnqualified(name) ? [invalidValue(`metadata.finalizers[${i}]`, name, detail)] : [],
  );
}

export function validateMetadataChange(metadata: Metadata, old: Metadata): Fault[] {
  const faults = (['uid', 'deletionTimestamp', 'deletionGracePeriodSeconds'] as const)
    .filter((name) => metadata[name] !== old[name])
    .map((name) => invalidValue(`metadata.${name}`, metadata[name], 'field is immutable'));
  const added = metadata.finalizers?.filter((name) => !old.finalizers?.includes(name));
  if (!old.deletionTimestamp || !added?.length) return faults;
  const detail = `no new finalizers can be added if the object is being deleted, found new finalizers ${JSON.stringify(added)}`;
  return [fault('Forbidden', 'metadata.finalizers', detail), ...faults];
}
