import {
  isDnsLabel,
  isDnsSubdomain,
  isLabelValue,
  isQualifiedName,
} from '../../../objects/names.js';
import type { OwnerReference, StringMap } from '../../../objects/types.js';
import type { Metadata } from '../model/document.js';
import { fieldError, invalidValue, type FieldError } from '../model/field-errors.js';
import type { Kind, KindRules } from '../model/kind.js';

const maxAnnotationBytes = 256 * 1024;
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

function errorsAt(path: string, value: string, problems: string[]): FieldError[] {
  return problems.map((problem) => invalidValue(path, value, problem));
}

export function validateLabels(labels: StringMap | undefined, path: string): FieldError[] {
  return Object.entries(labels ?? {}).flatMap(([key, value]) => [
    ...errorsAt(path, key, keyProblems(key)),
    ...errorsAt(path, value, isLabelValue(value) ? [] : labelTextProblems(value)),
  ]);
}

export function validateAnnotations(
  annotations: StringMap | undefined,
  path: string,
): FieldError[] {
  const pairs = Object.entries(annotations ?? {});
  const errors = pairs.flatMap(([key]) => errorsAt(path, key, keyProblems(key.toLowerCase())));
  const size = pairs.flat().reduce((sum, text) => sum + Buffer.byteLength(text), 0);
  if (size <= maxAnnotationBytes) return errors;
  return [
    ...errors,
    fieldError('TooLong', path, `may not be more than ${maxAnnotationBytes} bytes`),
  ];
}

function validateOwners(references: readonly OwnerReference[] = []): FieldError[] {
  const path = 'metadata.ownerReferences';
  const errors = references.flatMap((reference) => [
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
    errors.push(invalidValue(path, references, detail));
  }
  return errors;
}

function validateFinalizers(finalizers: readonly string[] = []): FieldError[] {
  const path = 'metadata.finalizers';
  const errors = finalizers.flatMap((name) => errorsAt(path, name, keyProblems(name)));
  if (finalizers.includes('orphan') && finalizers.includes('foregroundDeletion')) {
    errors.push(invalidValue(path, finalizers, 'orphan and foregroundDeletion exclude each other'));
  }
  return errors;
}

export function isUnqualified(finalizer: string): boolean {
  return !finalizer.includes('/') && !standardFinalizers.includes(finalizer);
}

/** The checks of every write. */
export function validateMetadata(metadata: Metadata, names: KindRules['names']): FieldError[] {
  const { name = '', generateName, namespace, generation = 0 } = metadata;
  const prefix = generateName?.replace(/(?<=.)-$/, 'a');
  return [
    ...(prefix
      ? errorsAt('metadata.generateName', generateName!, nameProblems(prefix, names))
      : []),
    ...(name
      ? errorsAt('metadata.name', name, nameProblems(name, names))
      : [fieldError('Required', 'metadata.name', 'name or generateName is required')]),
    ...(namespace && !isDnsLabel(namespace)
      ? errorsAt('metadata.namespace', namespace, nameProblems(namespace, 'label'))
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
export function validateFinalizerNames(kind: Kind, metadata: Metadata): FieldError[] {
  if (kind.custom || kind.group === 'apiextensions.k8s.io') return [];
  const detail = 'name is neither a standard finalizer name nor is it fully qualified';
  return (metadata.finalizers ?? []).flatMap((name, i) =>
    isUnqualified(name) ? [invalidValue(`metadata.finalizers[${i}]`, name, detail)] : [],
  );
}

export function validateMetadataChange(metadata: Metadata, old: Metadata): FieldError[] {
  const errors = (['uid', 'deletionTimestamp', 'deletionGracePeriodSeconds'] as const)
    .filter((name) => metadata[name] !== old[name])
    .map((name) => invalidValue(`metadata.${name}`, metadata[name], 'field is immutable'));
  const added = metadata.finalizers?.filter((name) => !old.finalizers?.includes(name));
  if (!old.deletionTimestamp || !added?.length) return errors;
  const detail = `no new finalizers can be added if the object is being deleted, found new finalizers ${JSON.stringify(added)}`;
  return [fieldError('Forbidden', 'metadata.finalizers', detail), ...errors];
}
