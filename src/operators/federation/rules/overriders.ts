// The overriders of Karmada's override policies. Errors quote paths, and never a value.

import { KubeloopError, parseJson, stringifyJson } from '../../../index.js';
import { editYaml } from '../../../yaml.js';
import { isRecord, messageOf } from '../../shared.js';
import type {
  CommandOverrider,
  FieldOverrider,
  ImageOverrider,
  MapOverrider,
  OverrideRule,
  Overriders,
} from '../api/policy.js';
import { matchesAffinity } from './affinity.js';
import { overrideImage } from './image.js';
import { applyPatch, valueAt } from './json-patch.js';
import { at, itemsAt, put, type Json } from './json.js';
import { variablesOf, withVariables } from './member-variables.js';
import type { Member } from './placement.js';
import { podSpecOf } from './pod-spec.js';

export interface SourcedRule extends OverrideRule {
  /** The policy that it is from, for errors. */
  readonly source?: string;
}

/** Applies the rules that target a member. It may change `object` in place. */
export function applyOverrideRules(
  object: Json,
  rules: readonly SourcedRule[],
  member: Member,
): Json {
  for (const { targetCluster, overriders, source = 'an override' } of rules) {
    if (!matchesAffinity(targetCluster, member)) continue;
    try {
      object = applyOverriders(object, withVariables(overriders, member));
    } catch (error) {
      throw new KubeloopError(`${source}: ${messageOf(error)}`);
    }
  }
  return object;
}

/** All that {@link applyOverrideRules} takes from the member, as JSON. */
export function memberInputsOf(rules: readonly OverrideRule[], member: Member): unknown {
  return rules.map(
    ({ targetCluster, overriders }) =>
      matchesAffinity(targetCluster, member) && variablesOf(overriders, member),
  );
}

function applyOverriders(object: Json, overriders: Overriders): Json {
  // Under Karmada every object has labels and annotations, so policies add to them unasked.
  const [labels, annotations] = [metadataMap(object, 'labels'), metadataMap(object, 'annotations')];
  for (const it of overriders.imageOverrider ?? []) overrideImages(object, it);
  for (const it of overriders.commandOverrider ?? []) overrideWords(object, 'command', it);
  for (const it of overriders.argsOverrider ?? []) overrideWords(object, 'args', it);
  for (const it of overriders.labelsOverrider ?? []) overrideMap(labels, it);
  for (const it of overriders.annotationsOverrider ?? []) overrideMap(annotations, it);
  for (const it of overriders.fieldOverrider ?? []) overrideField(object, it);
  const patches = overriders.plaintext ?? [];
  return applyPatch(
    object,
    patches.map(({ operator, path, value }) => ({ op: operator, path, value })),
  );
}

function metadataMap(object: Json, name: string): Json {
  const metadata = (object.metadata ??= {});
  const map = isRecord(metadata) && (metadata[name] ??= {});
  if (isRecord(map)) return map;
  throw new KubeloopError(`metadata.${name} is no mapping after the overrides before this one`);
}

const containerKinds = ['Pod', 'ReplicaSet', 'Deployment', 'DaemonSet', 'StatefulSet', 'Job'];

/**
 * Karmada goes by these names in any group, such as OpenKruise's. It leaves init containers and other
 * kinds alone, and its users' files rely on that.
 */
function containersOf(object: Json): Json[] {
  if (!containerKinds.includes(String(object.kind))) return [];
  return itemsAt(podSpecOf(object), 'containers').filter(isRecord);
}

function changeText(object: Json, path: string, change: (text: string) => string): void {
  const text = valueAt(object, path);
  try {
    if (typeof text !== 'string') throw new KubeloopError('the object has no text there');
    applyPatch(object, [{ path, value: change(text) }]);
  } catch (error) {
    throw new KubeloopError(`cannot change ${JSON.stringify(path)}: ${messageOf(error)}`);
  }
}

function overrideImages(object: Json, overrider: ImageOverrider): void {
  const { predicate } = overrider;
  if (predicate) return changeText(object, predicate.path, (it) => overrideImage(it, overrider));
  for (const container of containersOf(object)) {
    if (typeof container.image === 'string')
      container.image = overrideImage(container.image, overrider);
  }
}

function overrideWords(object: Json, field: string, overrider: CommandOverrider): void {
  const { containerName, operator, value = [] } = overrider;
  const container = containersOf(object).find(({ name }) => name === containerName);
  if (!container) return;
  const words = itemsAt(container, field) as string[];
  const changed =
    operator === 'add' ? [...words, ...value] : words.filter((it) => !value.includes(it));
  if (changed.length > 0) container[field] = changed;
  else delete container[field];
}

/** `replace` and `remove` pass over a key that is not there. */
function overrideMap(map: Json, { operator, value }: MapOverrider): void {
  for (const [key, text] of Object.entries(value)) {
    if (operator === 'remove') delete map[key];
    else if (operator === 'add' || at(map, key) !== undefined) put(map, key, text);
  }
}

function overrideField(object: Json, { fieldPath, json = [], yaml = [] }: FieldOverrider): void {
  const isYaml = yaml.length > 0;
  const patches = (isYaml ? yaml : json).map(({ operator, subPath, value }) => ({
    op: operator,
    path: subPath,
    value,
  }));
  const patch = (document: unknown): Json => applyPatch(document as Json, patches);
  changeText(object, fieldPath, (text) =>
    isYaml ? editYaml(text, 'its YAML', patch) : stringifyJson(patch(readJson(text))),
  );
}

function readJson(text: string): unknown {
  try {
    return parseJson(text.replace(/^\ufeff/, ''));
  } catch {
    // The parser's message quotes the text.
    throw new KubeloopError('it holds no valid JSON');
  }
}
