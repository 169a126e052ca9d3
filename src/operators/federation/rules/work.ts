// The names of Works, and what goes into and comes out of their reports.

import { createHash } from 'node:crypto';
import { gunzipSync, gzipSync } from 'node:zlib';
import {
  parseJson,
  stringifyJson,
  type GroupKind,
  type KubernetesObject,
  type ObjectKey,
  type UnknownObject,
} from '../../../index.js';
import { isRecord } from '../../shared.js';
import type { KubeFedCluster } from '../api/core.js';
import { defaultNamespace, kubeloopAnnotations } from '../api/names.js';
import { pulledEndpoint, type Work, type WorkKind, type WorkSpec } from '../api/work.js';
import { hashOf } from './hashes.js';
import { without, type Json } from './json.js';
import { isSecretKind } from './kinds.js';
import { sharedAnnotations } from './local-metadata.js';
import { codes } from './status.js';

/** The most that is reported of a copy's content, and of its status, so that its Work can be stored. */
const maxReportedLength = 128 * 2 ** 10;

export function isPulled({ spec }: Pick<KubeFedCluster, 'spec'>): boolean {
  return spec.apiEndpoint === pulledEndpoint;
}

function digestOf(text: string): string {
  return createHash('sha256').update(text).digest('hex').slice(0, 16);
}

/** A member's namespace in the hub. It follows from names alone, so no agent can choose it. */
export function workNamespaceOf(system: string, member: string): string {
  const plain = `kube-member-${member}`;
  if (system === defaultNamespace && plain.length <= 63 && !plain.includes('.')) return plain;
  return `kube-members-${member.replaceAll('.', '-').slice(0, 33)}-${digestOf(`${system}/${member}`)}`;
}

export function workNameOf({ group, kind }: GroupKind, { namespace, name }: ObjectKey): string {
  const stem = [kind, namespace, name].filter(Boolean).join('-').toLowerCase();
  const digest = digestOf(`${group}/${kind}/${namespace ?? ''}/${name}`);
  return `${stem.replace(/[^a-z0-9]+/g, '-').slice(0, 100)}-${digest}`;
}

export function kindLabelOf({ group, kind }: GroupKind): string {
  return digestOf(`${group}/${kind}`);
}

export function workKindOf({ group, version, kind, plural }: WorkKind): WorkKind {
  return { group, version, kind, plural };
}

/** Whether the report is on the present order. */
export function isAnswered({ metadata, status }: Work): boolean {
  return status?.observedGeneration === metadata.generation;
}

/** A value as the data of a Secret. It is compressed, since it may hold a whole Secret and more. */
export function packed(value: unknown): string {
  return gzipSync(stringifyJson(value)).toString('base64');
}

/** Gives `undefined` for data that was edited by hand. */
export function unpacked(data: string | undefined): Json | undefined {
  try {
    const value = parseJson(gunzipSync(Buffer.from(data ?? '', 'base64')).toString());
    return isRecord(value) ? value : undefined;
  } catch {
    return undefined;
  }
}

/** What the agent tells the hub of a copy: enough to judge its health, and no value of a Secret. */
export function reportOf(copy: KubernetesObject, { group, kind }: GroupKind): UnknownObject {
  const { uid, generation, resourceVersion, creationTimestamp, deletionTimestamp } = copy.metadata;
  const { labels, annotations = {} } = copy.metadata;
  const isSecret = isSecretKind({ group, kind });
  const { binding } = kubeloopAnnotations;
  const metadata = {
    uid,
    generation,
    resourceVersion: generation ? undefined : resourceVersion,
    creationTimestamp,
    deletionTimestamp,
    labels,
    annotations: {
      ...(!isSecret && sharedAnnotations(annotations)),
      [binding]: annotations[binding],
    },
  };
  const { apiVersion, status, ...rest } = copy as UnknownObject;
  const isData = isSecret || (!group && kind === 'ConfigMap');
  const content = isData ? {} : without(rest, ['kind', 'metadata']);
  // A rollout tells by the content whether a status may describe an earlier revision.
  const isLarge = stringifyJson(content).length > maxReportedLength;
  const shown = isLarge ? { contentHash: hashOf(content) } : content;
  return { apiVersion, kind, metadata, ...shown, status: trimmed(status) } as never;
}

/** A status without its largest fields, if it is too long with them. */
function trimmed(status: unknown): Json | undefined {
  if (!isRecord(status)) return undefined;
  if (stringifyJson(status).length <= maxReportedLength) return status;
  const fields = Object.entries(status)
    .map((field) => ({ field, length: stringifyJson(field).length }))
    .sort((a, b) => a.length - b.length);
  let total = 0;
  const kept = fields.filter(({ length }) => (total += length) <= maxReportedLength);
  return Object.fromEntries(kept.map(({ field }) => field));
}

/**
 * The reported copy. Its kind and name are the order's, whatever the agent says. Its status is trimmed
 * here too, since that may go into an object that all members share.
 */
export function reportedCopyOf({ spec, status }: Work): UnknownObject | undefined {
  const metadata: unknown = status?.copy?.metadata;
  if (!isRecord(metadata)) return undefined;
  const { group, version, kind, namespace, name } = spec.target;
  const apiVersion = group ? `${group}/${version}` : version;
  return {
    ...status!.copy!,
    apiVersion,
    kind,
    metadata: { ...metadata, namespace, name },
    status: trimmed(status!.copy!.status),
  } as never;
}

const reportableCodes = new RegExp(
  `^(${[codes.exists, codes.optedOut, codes.removing, codes.jobRemoved, codes.held].join('|')}|[A-Za-z]{1,30}(Failed|TimedOut))$`,
);

/** A reported code and its message. An agent cannot claim a code that is the hub's to give. */
export function reportedCodeOf({ code, message }: { code?: string; message?: string }) {
  if (!code) return {};
  return {
    code: reportableCodes.test(code) ? code : 'RetrievalFailed',
    message: message?.slice(0, 2000),
  };
}

/** Whether the Work is for a policy's binding, and not for a federated object. */
export function isPolicyWork({ source }: WorkSpec): boolean {
  return source?.kind === 'PolicyBinding';
}
