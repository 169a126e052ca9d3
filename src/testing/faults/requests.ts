import type { ApiRequest } from '../../client/channel.js';
import { HUB } from '../../definition/entries.js';
import { field } from '../../objects/json.js';
import { formatKey, type GroupKind } from '../../objects/types.js';
import { KubeloopError } from '../../support/errors.js';

export type RequestVerb =
  | 'get'
  | 'list'
  | 'watch'
  | 'create'
  | 'update'
  | 'patch'
  | 'apply'
  | 'delete'
  | 'deletecollection';

export const readVerbs: readonly RequestVerb[] = ['get', 'list', 'watch'];
const writeVerbs: readonly RequestVerb[] = [
  'create',
  'update',
  'patch',
  'apply',
  'delete',
  'deletecollection',
];

/** A request that an operator made about objects. */
export interface OperatorRequest {
  readonly verb: RequestVerb;
  /** A member's name, or `HUB`. */
  readonly cluster: string;
  readonly group: string;
  readonly kind: string;
  readonly namespace?: string;
  /** In a recorded write, also a name that the server generated. */
  readonly name?: string;
  readonly subresource?: string;
  readonly body?: unknown;
}

/** Which requests are meant. What is left out matches anything, but Events only when `kind` names them. */
export interface RequestPattern {
  readonly verb?: RequestVerb | 'read' | 'write';
  readonly kind?: GroupKind;
  /** A member's name, or `HUB`. */
  readonly cluster?: string;
  readonly namespace?: string;
  readonly name?: string;
  /** Such as `status`; empty for the object itself. */
  readonly subresource?: string;
}

export type RequestMatch = RequestPattern | ((request: OperatorRequest) => boolean);

/** `undefined` for discovery, health probes and raw paths, which name no kind. */
export function requestOf(cluster: string, request: ApiRequest): OperatorRequest | undefined {
  const { verb, kind, key: { namespace, name } = {}, subresource } = request.action;
  if (!kind) return undefined;
  const details = Object.entries({ namespace, name, subresource, body: request.body });
  return {
    verb: field(request.action, 'patchType') === 'apply' ? 'apply' : (verb as RequestVerb),
    cluster,
    group: kind.group,
    kind: kind.kind,
    ...Object.fromEntries(details.filter(([, value]) => value !== undefined)),
  };
}

/** A command or a forwarded port changes no object, so it is not one. */
export function isWrite({ verb, subresource }: OperatorRequest): boolean {
  return writeVerbs.includes(verb) && subresource !== 'exec' && subresource !== 'portforward';
}

export function isEvent({ group, kind }: GroupKind): boolean {
  return kind === 'Event' && (group === '' || group === 'events.k8s.io');
}

export function matcherOf(match: RequestMatch): (request: OperatorRequest) => boolean {
  if (typeof match === 'function') return match;
  checkPattern(match);
  const { verb, kind } = match;
  return (request) =>
    [undefined, request.verb, isWrite(request) ? 'write' : 'read'].includes(verb) &&
    (kind ? kind.kind === request.kind && kind.group === request.group : !isEvent(request)) &&
    textFields.every((name) => match[name] === undefined || match[name] === (request[name] ?? ''));
}

/** Such as `patch the status of Greeting default/ada in cluster "east"`. */
export function formatRequest(request: OperatorRequest): string {
  const { verb, cluster, kind, namespace, name, subresource } = request;
  const part = subresource ? `the ${subresource} of ` : '';
  const where = name ? ` ${formatKey({ namespace, name })}` : namespace ? ` in ${namespace}` : '';
  return `${verb} ${part}${kind}${where}${inCluster(cluster)}`;
}

export function inCluster(name: string): string {
  return name === HUB ? '' : ` in cluster "${name}"`;
}

const textFields = ['cluster', 'namespace', 'name', 'subresource'] as const;

/** A fault that can match nothing would let a test pass without testing anything. */
function checkPattern(pattern: RequestPattern): void {
  const refuse = (cause: string): never => {
    throw new KubeloopError(`cannot match requests: ${cause}`);
  };
  const { verb, kind } = pattern;
  const [verbs, names] = [
    [...readVerbs, ...writeVerbs, 'read', 'write'],
    ['verb', 'kind', ...textFields],
  ];
  if (kind !== undefined && typeof kind.kind !== 'string')
    refuse('kind must be a descriptor, as in {kind: ConfigMap}');
  const unknownField = Object.keys(pattern).find((name) => !names.includes(name));
  if (unknownField) refuse(`"${unknownField}" is not one of ${names.join(', ')}`);
  if (verb && !verbs.includes(verb)) refuse(`the verb "${verb}" is not one of ${verbs.join(', ')}`);
}
