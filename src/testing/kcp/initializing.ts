import { formatPlural } from '../../objects/resource.js';
import { meetsLabels, parseLabels } from '../../objects/selectors.js';
import { LogicalCluster } from '../../providers/kcp/kinds.js';
import { send } from '../fake/http/reply.js';
import { serveResource } from '../fake/http/resources.js';
import type { Doc } from '../fake/model/document.js';
import { invalidValue, type FieldError } from '../fake/model/field-errors.js';
import { methodNotAllowed, notFound } from '../fake/model/status.js';
import { initializerLabel, phaseLabel } from './controllers.js';
import { answer, type Exchange } from './wildcard.js';
import { objectIn, type Workspace, type KcpState } from './state.js';

const ownPath = `/apis/${LogicalCluster.apiVersion}/${LogicalCluster.plural}`;

/** The labels of the logical clusters that an initializer's virtual workspace shows. */
export function waitingLabels(initializer: string): [string, string][] {
  return [[phaseLabel, 'Initializing'], initializerLabel(initializer)];
}

/** One logical cluster, as an initializer's virtual workspace serves it. */
export async function serveInitializing(
  exchange: Exchange,
  initializer: string,
  workspace: Workspace | undefined,
  { version }: KcpState,
): Promise<void> {
  const { incoming, response, url } = exchange;
  const object = workspace && objectIn(workspace, LogicalCluster, 'cluster');
  if (url.startsWith(ownPath)) {
    return answer(exchange, async (request) => {
      const [name = '', subresource = ''] = request.path.slice(4);
      if (!name || (request.method !== 'GET' && subresource !== 'status')) throw methodNotAllowed();
      const shown = parseLabels(Object.fromEntries(waitingLabels(initializer)));
      if (!object || !meetsLabels(shown, object.metadata.labels))
        throw notFound(LogicalCluster, name);
      const { cluster } = workspace.server;
      const kind = cluster.catalog.main(formatPlural(LogicalCluster))!;
      const validate = (next: Doc, old: Doc | undefined): FieldError[] =>
        checkRemoval(initializer, waitingFor(old), waitingFor(next), version);
      const call = { cluster, kind: { ...kind, rules: { ...kind.rules, validate } } };
      const target = { namespace: '', name, subresource, manager: 'kcp', warnings: [] };
      return serveResource({ ...call, ...target }, request, response);
    });
  }
  if (!object) return send(response, { code: 500, body: 'the logical cluster is not known\n' });
  if (object.status?.phase === 'Initializing' && waitingFor(object).includes(initializer))
    return workspace.server.handle(incoming, response, url);
  send(response, {
    code: 403,
    body: `initializer "${initializer}" cannot access this workspace\n`,
  });
}

function waitingFor(object: Doc | undefined): readonly string[] {
  return (object as (LogicalCluster & Doc) | undefined)?.status?.initializers ?? [];
}

function checkRemoval(
  initializer: string,
  before: readonly string[],
  after: readonly string[],
  version: KcpState['version'],
): FieldError[] {
  if (version !== '0.28' && after.length === before.length) return [];
  if (after.length === before.length - 1 && !after.includes(initializer)) return [];
  const rule = `only removing the "${initializer}" initializer is supported`;
  return [invalidValue('status.initializers', after, rule)];
}
