import { unescape } from 'node:querystring';
import { isResource, type Resource } from '../objects/resource.js';
import type { ObjectKey, ObjectRef } from '../objects/types.js';
import { KubeloopError } from '../support/errors.js';

/** The key that a reference names. A cluster-scoped kind's has no namespace, whatever was given. */
export function keyOf(kind: Resource, ref: ObjectRef, defaultNamespace?: string): ObjectKey {
  const { namespace, name } = partsOf(ref);
  if (typeof name !== 'string' || name === '') {
    throw new KubeloopError(`a ${checkedKind(kind).kind} was asked for with no name`);
  }
  return { namespace: namespaceFor(kind, namespace || defaultNamespace, name), name };
}

export function partsOf(ref: ObjectRef | { metadata: Partial<ObjectKey> }): Partial<ObjectKey> {
  if (typeof ref !== 'object' || ref === null) return { name: ref };
  return 'metadata' in ref ? (ref.metadata ?? {}) : ref;
}

export function namespaceFor(
  kind: Resource,
  namespace: string | undefined,
  name?: string,
): string | undefined {
  if (checkedKind(kind).scope === 'Cluster') return undefined;
  if (namespace) return namespace;
  const [subject, fix] = name
    ? [`${kind.kind} ${name}`, 'namespace, name']
    : [kind.kind, 'namespace'];
  throw new KubeloopError(`${subject} is namespaced, and no namespace was given; pass {${fix}}`);
}

export function checkedKind(kind: Resource): Resource {
  if (isResource(kind)) return kind;
  throw new KubeloopError(
    'the first argument is not a kind; pass one from kubeloop/api, defineResource or kind()',
  );
}

export function pathOf(kind: Resource, key: Partial<ObjectKey> = {}, subresource?: string): string {
  const { group, version, plural, scope } = checkedKind(kind);
  const steps = group ? ['apis', group, version] : ['api', version];
  if (scope === 'Namespaced' && key.namespace) steps.push('namespaces', key.namespace);
  steps.push(plural);
  if (key.name) steps.push(key.name);
  if (subresource) steps.push(subresource);
  return steps.map((step) => `/${segment(step, kind)}`).join('');
}

/** Whether any object could have this name. Servers decode `%2F`, so escaping is not enough. */
export function isPathSegment(text: string): boolean {
  return text !== '.' && text !== '..' && !/[/%]|\p{Surrogate}/u.test(text);
}

function segment(text: string, kind: Resource): string {
  if (isPathSegment(text)) return encodeURIComponent(text);
  throw new KubeloopError(
    `${JSON.stringify(text)} cannot name a ${kind.kind} or its namespace: it is "." or "..", or has "/" or "%"`,
  );
}

/**
 * Whether a subresource is answered by something other than the server's storage: a node, a Pod or a
 * disruption budget. Its failures and delays are about that object, and say nothing of the cluster.
 */
export function isRelayed(subresource: string | undefined): boolean {
  return /^(log|exec|attach|portforward|proxy|eviction)(\/|$)/.test(subresource ?? '');
}

/** The subresource in the path of a request, such as `log`. */
export function subresourceOf(path: string): string | undefined {
  return /^\/(?:api|apis\/[^/]+)\/[^/]+(?:\/namespaces\/[^/]+)?\/[^/]+\/[^/]+\/([^?]+)/.exec(
    path,
  )?.[1];
}

/** What the path of a request for objects names. */
export interface ResourcePath {
  readonly group: string;
  readonly version: string;
  readonly plural: string;
  readonly namespace?: string;
  readonly name?: string;
  readonly subresource?: string;
}

/** Reads a path with no query as a server does. One such as `/healthz` names no resource. */
export function parsePath(path: string): ResourcePath | undefined {
  const [root, ...steps] = unescape(path).split('/').filter(Boolean);
  if (root !== 'api' && root !== 'apis') return undefined;
  const [group = '', version = '', ...rest] = root === 'api' ? ['', ...steps] : steps;
  const isInNamespace =
    rest[0] === 'namespaces' && rest.length > 2 && !['status', 'finalize'].includes(rest[2]!);
  const [plural, name, ...parts] = isInNamespace ? rest.slice(2) : rest;
  if (!plural) return undefined;
  const namespace = isInNamespace ? rest[1] : undefined;
  return { group, version, plural, namespace, name, subresource: parts.join('/') || undefined };
}
