import { createHash } from 'node:crypto';
import { jsonEqual, valueAt } from '../../objects/json.js';
import { formatPlural } from '../../objects/resource.js';
import {
  APIBinding,
  APIExportEndpointSlice,
  LogicalCluster,
  WorkspaceType,
} from '../../providers/kcp/kinds.js';
import { draftOf, recordOf, withValueAt, type Doc } from '../fake/model/document.js';
import { rewrite } from './shard.js';
import type { Workspace, KcpState } from './state.js';

export const phaseLabel = 'tenancy.kcp.io/phase';
const initializerPrefix = 'initializer.internal.kcp.io/';
const bindingLabel = 'internal.apis.kcp.io/export';

const hashOf = (text: string): string => createHash('sha224').update(text).digest('hex');

/** The label of the logical clusters that wait for an initializer. */
export function initializerLabel(initializer: string): [string, string] {
  const hash = hashOf(initializer);
  return [initializerPrefix + hash.slice(0, 35), hash];
}

/** The label of the APIBindings of an export, given as `<cluster>/<name>`. */
export function exportLabel(apiExport: string): [string, string] {
  return [bindingLabel, hashOf(apiExport)];
}

type Step = (object: Doc, workspace: Workspace, state: KcpState) => Doc;

const steps = new Map<string, Step>([
  [formatPlural(LogicalCluster), advance],
  [formatPlural(WorkspaceType), publishInitializing],
  [formatPlural(APIExportEndpointSlice), publishExport],
  [formatPlural(APIBinding), labelBinding],
]);

/** kcp's own controllers, which follow each change after a delay. */
export class Controllers {
  readonly #state: KcpState;
  readonly #lag: number;
  readonly #due = new Set<Workspace>();
  #timer: NodeJS.Timeout | undefined;

  constructor(state: KcpState, lag: number) {
    this.#state = state;
    this.#lag = lag;
    state.changed = (workspace, collection) => steps.has(collection) && this.wake(workspace);
  }

  wake(workspace: Workspace): void {
    this.#due.add(workspace);
    this.#timer ??= setTimeout(() => this.#work(), this.#lag);
  }

  stop(): void {
    clearTimeout(this.#timer);
    this.#state.changed = () => {};
  }

  #work(): void {
    const due = [...this.#due];
    this.#due.clear();
    this.#timer = undefined;
    for (const workspace of due) {
      const { cluster } = workspace.server;
      for (const [collection, step] of steps) {
        for (const before of cluster.store.all(collection)) {
          const after = step(before, workspace, this.#state);
          if (!jsonEqual(before, after)) rewrite(cluster, collection, before, after);
        }
      }
    }
  }
}

/**
 * Moves a LogicalCluster one step: its labels are made to match its status, or else it becomes
 * Ready if no initializer is left. As in kcp, these are separate writes.
 */
function advance(object: Doc): Doc {
  const { phase = '', initializers = [] } = (object as LogicalCluster & Doc).status ?? {};
  const { labels: present = {} } = object.metadata;
  const labels = Object.fromEntries([
    ...Object.entries(present).filter(([key]) => !key.startsWith(initializerPrefix)),
    [phaseLabel, phase],
    ...initializers.map(initializerLabel),
  ]) as Record<string, string>;
  if (!jsonEqual(labels, present)) return draftOf(object, { labels });
  const done = phase === 'Initializing' && initializers.length === 0;
  const { initializers: _none, ...status } = recordOf(object.status);
  return done ? { ...object, status: { ...status, phase: 'Ready' } } : object;
}

function publishInitializing(type: Doc, { name }: Workspace, state: KcpState): Doc {
  const urlOf = (shard: string, service: string): string =>
    `${shard}/services/${service}workspaces/${name}:${type.metadata.name}`;
  const endpoints = shardUrls(state).flatMap((shard) =>
    state.version === '0.28'
      ? [{ url: urlOf(shard, 'initializing') }]
      : ['initializing', 'terminating'].map((it) => ({ url: urlOf(shard, it), type: it })),
  );
  return withValueAt(type, ['status', 'virtualWorkspaces'], endpoints);
}

function publishExport(slice: Doc, workspace: Workspace, state: KcpState): Doc {
  const apiExport = exportOf(valueAt(slice, ['spec', 'export']), workspace, state);
  const endpoints = shardUrls(state).map((it) => ({
    url: `${it}/services/apiexport/${apiExport}`,
  }));
  return apiExport ? withValueAt(slice, ['status', 'endpoints'], endpoints) : slice;
}

function labelBinding(binding: Doc, workspace: Workspace, state: KcpState): Doc {
  const apiExport = exportOf(valueAt(binding, ['spec', 'reference', 'export']), workspace, state);
  if (!apiExport) return binding;
  const [key, value] = exportLabel(apiExport);
  return draftOf(binding, { labels: { ...binding.metadata.labels, [key]: value } });
}

function exportOf(reference: unknown, from: Workspace, state: KcpState): string | undefined {
  const { path, name } = recordOf(reference);
  const home = typeof path === 'string' && path ? state.find(path) : from;
  return home && typeof name === 'string' ? `${home.name}/${name}` : undefined;
}

function shardUrls({ shards }: KcpState): string[] {
  return [...shards.keys()].sort().flatMap((name) => shards.get(name)!.url ?? []);
}
