// How an object that exists differs from what a template states.
import { isDeepStrictEqual } from 'node:util';
import type { Patch } from '../../../index.js';
import type { Manifest } from '../../../yaml.js';
import { isRecord } from '../../shared.js';
import type { Step } from './plan.js';

export interface Difference {
  /** `missing`: only the template has it. `extra`: only the object has it, and is a policy or a binding. */
  readonly type: 'missing' | 'other' | 'extra';
  readonly path: readonly string[];
  /** What a merge patch would set there to end the difference. */
  readonly value: unknown;
}

interface Rules {
  /** A list must be as stated, and a field that is not stated is a difference. */
  readonly isExact: boolean;
  /** Named items that a list lacks count as missing. Otherwise the list has another value. */
  readonly appends: boolean;
}

export const isRbac = ({ kind }: Step): boolean => kind.group === 'rbac.authorization.k8s.io';

/** In these, a rule that someone added can undo the stated ones. */
export const isPolicy = (step: Step): boolean =>
  isRbac(step) || /Policy$|Binding$/.test(step.kind.kind) || isQuota(step);

const isQuota = ({ kind }: Step): boolean => kind.kind === 'ResourceQuota' && !kind.group;

/** Some of these may be only the server's defaults or spelling, which a dry run tells. */
export function differencesOf(step: Step, live: object, appends = false): Difference[] {
  const { metadata, ...content } = contentOf(step.manifest, step.manifest);
  const { metadata: liveMetadata, ...liveContent } = contentOf(live as Manifest, step.manifest);
  const isExact = isPolicy(step);
  return [
    ...compare(metadata, liveMetadata, ['metadata'], { isExact: false, appends }),
    ...compare(content, liveContent, [], { isExact, appends }),
  ].filter((it) => it.type !== 'extra' || !isHarmless(step, it, live));
}

function contentOf(object: Manifest, stated: Manifest): Record<string, unknown> {
  const { apiVersion: _version, kind: _kind, status: _status, metadata, ...rest } = object;
  const content: Record<string, unknown> = rest;
  // The cluster writes the rules of an aggregated role.
  if (stated.aggregationRule) delete content.rules;
  if (stated.kind === 'Secret' && isRecord(content.stringData)) {
    const encoded = Object.entries(content.stringData).map(([key, text]) => [
      key,
      Buffer.from(String(text)).toString('base64'),
    ]);
    content.data = { ...(content.data as object), ...Object.fromEntries(encoded) };
    delete content.stringData;
  }
  return { ...content, metadata: { labels: metadata.labels, annotations: metadata.annotations } };
}

/** One more limit only tightens a quota. The default `policyTypes` is common enough to spare its dry run. */
function isHarmless(step: Step, { path }: Difference, live: object): boolean {
  if (isQuota(step)) return path[1] === 'hard';
  if (step.kind.kind !== 'NetworkPolicy' || path.join() !== 'spec,policyTypes') return false;
  const hasEgress = !isEmpty(valueAt(step.manifest, ['spec', 'egress']));
  return isDeepStrictEqual(valueAt(live, path), hasEgress ? ['Ingress', 'Egress'] : ['Ingress']);
}

const isEmpty = (value: unknown): boolean =>
  value === undefined || value === null || (Array.isArray(value) && value.length === 0);

function compare(stated: unknown, live: unknown, path: string[], rules: Rules): Difference[] {
  if (isEmpty(stated)) {
    const isExtra = rules.isExact && !isEmpty(live) && !isDeepStrictEqual(live, {});
    return isExtra ? [{ type: 'extra', path, value: null }] : [];
  }
  if (isEmpty(live)) return [{ type: 'missing', path, value: stated }];
  if (isRecord(stated) && isRecord(live)) {
    return Object.keys({ ...stated, ...live }).flatMap((key) =>
      compare(valueAt(stated, [key]), valueAt(live, [key]), [...path, key], rules),
    );
  }
  if (isDeepStrictEqual(stated, live)) return [];
  if (Array.isArray(stated) && Array.isArray(live) && stated.every(isRecord) && !rules.isExact) {
    const lacking = stated.filter((item) =>
      live.every((it) => compare(item, it, [], rules).length > 0),
    );
    if (lacking.length === 0) return [];
    const isNew = ({ name }: Record<string, unknown>): boolean =>
      name !== undefined && live.every((it) => valueAt(it, ['name']) !== name);
    if (rules.appends && lacking.every(isNew))
      return [{ type: 'missing', path, value: [...(live as unknown[]), ...lacking] }];
  }
  return [{ type: 'other', path, value: stated }];
}

export function valueAt(value: unknown, path: readonly string[]): unknown {
  return path.reduce(
    (it, key) => (isRecord(it) && Object.hasOwn(it, key) ? it[key] : undefined),
    value,
  );
}

/** The merge patch that ends these differences, in this very version of the object. */
export function patchOf(differences: readonly Difference[], resourceVersion: string): Patch {
  const nest = (entries: readonly Pick<Difference, 'path' | 'value'>[], depth: number): unknown => {
    if (entries[0]!.path.length === depth) return entries[0]!.value;
    const keys = new Set(entries.map(({ path }) => path[depth]));
    return Object.fromEntries(
      [...keys].map((key) => [
        key,
        nest(
          entries.filter(({ path }) => path[depth] === key),
          depth + 1,
        ),
      ]),
    );
  };
  return nest(
    [{ path: ['metadata', 'resourceVersion'], value: resourceVersion }, ...differences],
    0,
  ) as Patch;
}

const maxNamedFields = 5;

/** Names fields and never values, which may be secret. */
export function fieldsOf(differences: readonly Difference[]): string {
  const names = differences.slice(0, maxNamedFields).map(({ path }) => path.join('.'));
  const more = differences.length - names.length;
  return names.join(', ') + (more > 0 ? ` and ${more} more` : '');
}
