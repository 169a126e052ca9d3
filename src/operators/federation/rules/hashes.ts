import { createHash } from 'node:crypto';
import { isRecord } from '../../shared.js';
import type { FederatedSpec } from '../api/federated.js';

export interface Hashes {
  readonly templateVersion: string;
  readonly overridesVersion: string;
}

/** The two hashes of a PropagatedVersion, byte for byte as KubeFed computes them. */
export function versionHashes({ template, overrides }: FederatedSpec = {}): Hashes {
  const items = overrides?.map(({ clusterName, clusterOverrides }) => ({
    clusterName: clusterName ?? '',
    clusterOverrides: clusterOverrides?.length
      ? clusterOverrides.map(({ op, path, value }) => ({
          op: op || undefined,
          path: path ?? '',
          value: value ?? undefined,
        }))
      : undefined,
  }));
  return {
    templateVersion: template ? hashOf(template) : '',
    overridesVersion: hashOf({ overrides: items ?? null }, Number),
  };
}

/**
 * The MD5 of a value's JSON. `integer` converts 64-bit integers, because KubeFed rounds those in
 * overrides.
 */
export function hashOf(value: unknown, integer: (value: bigint) => unknown = String): string {
  return createHash('md5')
    .update(`${encode(value, integer)}\n`)
    .digest('hex');
}

/** JSON as Go 1.16 writes it. */
function encode(value: unknown, integer: (value: bigint) => unknown): string {
  if (typeof value === 'string') return quote(value);
  if (typeof value === 'bigint') return String(integer(value));
  if (Array.isArray(value)) return `[${value.map((item) => encode(item, integer)).join(',')}]`;
  if (!isRecord(value)) return JSON.stringify(value ?? null);
  const pairs = Object.entries(value)
    .filter(([, part]) => part !== undefined)
    .map(([name, part]) => ({ name, part, bytes: Buffer.from(name) }))
    .sort((a, b) => Buffer.compare(a.bytes, b.bytes))
    .map(({ name, part }) => `${quote(name)}:${encode(part, integer)}`);
  return `{${pairs.join(',')}}`;
}

// oxlint-disable-next-line no-control-regex -- these are the characters that Go escapes
const escaped = /["\\<>&\u0000-\u001f\u2028\u2029]/g;
const shortEscapes: Readonly<Record<string, string>> = {
  '"': '\\"',
  '\\': '\\\\',
  '\n': '\\n',
  '\r': '\\r',
  '\t': '\\t',
};

function quote(text: string): string {
  const escape = (character: string): string =>
    shortEscapes[character] ?? `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return `"${text.replace(escaped, escape)}"`;
}
