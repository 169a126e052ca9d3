import type { IncomingMessage, ServerResponse } from 'node:http';
import { apiVersionOf } from '../../../objects/resource.js';
import type { Call, Cluster } from '../kinds/call.js';
import { isBuiltInGroup } from '../kinds/catalog.js';
import { nameProblems } from '../kinds/metadata.js';
import {
  badRequest,
  methodNotAllowed,
  noSuchResource,
  notFound,
  unsupported,
} from '../model/status.js';
import { discoverGroup, discoverRoot, discoverVersion, versionInfo } from './discovery.js';
import { serveOpenApi } from './openapi.js';
import { isPodCall, servePodCall } from './pods.js';
import { pageNotFound, replyOfError, send, setWarnings, type Reply } from './reply.js';
import { receive, type Request } from './request.js';
import { serveResource } from './resources.js';

/** Answers one HTTP request. It rejects only if no reply can be written. */
export async function serve(
  cluster: Cluster,
  incoming: IncomingMessage,
  response: ServerResponse,
  url: string,
): Promise<void> {
  const warnings: string[] = [];
  let reply: Reply | undefined;
  try {
    reply = await route(cluster, await receive(incoming, url), response, warnings);
  } catch (error) {
    reply = replyOfError(error);
  }
  if (!reply || response.headersSent) return;
  setWarnings(response, warnings);
  send(response, reply);
}

async function route(
  cluster: Cluster,
  request: Request,
  response: ServerResponse,
  warnings: string[],
): Promise<Reply | undefined> {
  if (request.headers['impersonate-user']) throw unsupported('impersonation, since it has no RBAC');
  const [root, ...rest] = request.path;
  const [group = '', version, ...segments] = root === 'api' ? ['', ...rest] : rest;
  const isApi = root === 'api' || root === 'apis';
  const missing = (): Reply =>
    isApi && isBuiltInGroup(group) ? replyOfError(noSuchResource()) : pageNotFound;
  if (!isApi || segments.length === 0) {
    const reply = describe(cluster, request, group, version);
    if (reply && request.method !== 'GET') throw methodNotAllowed();
    return reply ?? missing();
  }
  if (segments[0] === 'watch')
    throw unsupported('the /watch/ paths, which ?watch=true has replaced');
  const target = findTarget(cluster, apiVersionOf({ group, version: version! }), segments);
  if (!target) return missing();
  if (target.kind.custom?.warning) warnings.push(target.kind.custom.warning);
  const manager = request.headers['user-agent']?.split('/')[0]!.slice(0, 128) || 'unknown';
  const call = { ...target, cluster, manager, warnings };
  return (isPodCall(call) ? servePodCall : serveResource)(call, request, response);
}

/** The paths that are not resources. */
function describe(
  { catalog }: Cluster,
  request: Request,
  group: string,
  version: string | undefined,
): Reply | undefined {
  switch (request.path[0]) {
    case 'api':
    case 'apis':
      if (version) return discoverVersion(catalog, apiVersionOf({ group, version }));
      return group ? discoverGroup(catalog, group) : discoverRoot(catalog, request);
    case 'openapi':
      return serveOpenApi(catalog, request);
    case 'version':
      return { body: versionInfo() };
    case 'healthz':
    case 'livez':
    case 'readyz':
      return { body: 'ok' };
    default:
      return undefined;
  }
}

type Target = Pick<Call, 'kind' | 'namespace' | 'name' | 'subresource'>;

function findTarget(
  { catalog }: Cluster,
  apiVersion: string,
  segments: readonly string[],
): Target | undefined {
  const [first, second = '', third] = segments;
  const inNamespace = first === 'namespaces' && third && third !== 'status' && third !== 'finalize';
  const namespace = inNamespace ? second : '';
  const [plural = '', name = '', subresource = ''] = segments.slice(inNamespace ? 2 : 0);
  const kind = catalog.byPlural(apiVersion, plural);
  if (!kind || (kind.namespaced ? name && !namespace : namespace)) return undefined;
  if (subresource && !kind.subresources.some((part) => part.name === subresource)) {
    if (kind.custom) throw notFound(kind, name);
    return undefined;
  }
  const [problem] = nameProblems(name, 'segment');
  if (problem) throw badRequest(`Name parameter invalid: "${name}": ${problem}`);
  return { kind, namespace, name, subresource };
}
