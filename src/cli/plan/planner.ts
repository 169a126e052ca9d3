/*
 * Runs an operator against clusters that only pretend to take its writes, until it has nothing to do.
 *
 * It is the ordinary `Runtime`, with a `PlanningChannel` to each cluster and the `Recorder` as the
 * observer of runs. A planned write wakes its readers as a real one does, so a key may run again.
 *
 * Guarantee: whatever did not run to its end, or could not be listed, is a gap of the plan.
 */
import { Namespace } from '../../api/core/v1.js';
import type { Channel } from '../../client/channel.js';
import type { Connection } from '../../client/connection.js';
import { Discovery } from '../../client/discovery.js';
import { isForbidden } from '../../client/errors.js';
import { Requester } from '../../client/requester.js';
import { ResourceClient } from '../../client/resource-client.js';
import type { Client } from '../../client/types.js';
import type { Cluster } from '../../cluster/cluster.js';
import { fullAssignment } from '../../controller/assignment.js';
import type { Fleet } from '../../fleet/fleet.js';
import type { ProviderLoop } from '../../fleet/provider-loop.js';
import type { Manifest } from '../../objects/manifests.js';
import { shortHash } from '../../objects/names.js';
import type { Operator } from '../../runtime/operator.js';
import type { RunOptions } from '../../runtime/options.js';
import { Runtime, type Core } from '../../runtime/runtime.js';
import { abortable, pause } from '../../support/abort.js';
import { formatDuration } from '../../support/duration.js';
import { KubeloopError, messageOf } from '../../support/errors.js';
import { isNamed } from '../kind-names.js';
import { cascadeOf } from './cascade.js';
import { PlannedState, type PlannedObject } from './planned-state.js';
import type { WriteListener } from './planned-writes.js';
import { PlanningChannel } from './planning-channel.js';
import type { Recorder } from './recorder.js';
import type { Plan } from './report.js';
import { substitute } from './substitutes.js';

export interface PlanRequest {
  readonly operator: Operator;
  readonly options: RunOptions & { readonly connection: Connection };
  readonly namespace?: string;
  /** One object, by its kind as kubectl takes it. */
  readonly object?: { readonly type: string; readonly name: string };
  readonly substitutes: readonly Manifest[];
  /** For a run, and for a silence of the servers. */
  readonly timeout: number;
}

const pollMs = 10;

export class Planner {
  readonly #request: PlanRequest;
  readonly #recorder: Recorder;
  readonly #runtime: Runtime;
  /** By server, since two clusters can be one. */
  readonly #states = new Map<string, PlannedState>();
  readonly #channels = new Map<Cluster, PlanningChannel>();
  readonly #written = new Map<Cluster, { server: Channel; entries: Set<PlannedObject> }>();
  #failure: Error | undefined;
  /** Whether the hub lacks the namespace of `-n`. A member may have it all the same. */
  #lacksNamespace = false;

  constructor(request: PlanRequest, recorder: Recorder) {
    this.#request = request;
    this.#recorder = recorder;
    const dryRun: RunOptions['dryRun'] = {
      timeout: request.timeout,
      includes: (key, kind, name) =>
        recorder.background.has(name) || recorder.isReported({ key, kind }),
      observe: (run) => recorder.observe(run, request.timeout),
    };
    // No port is served and no Lease is taken.
    const off = { probes: undefined, metrics: undefined, webhooks: undefined, inspect: false };
    const alone = { leaderElection: false, shard: false, signal: undefined };
    this.#runtime = new Runtime(
      request.operator,
      { ...request.options, ...off, ...alone, dryRun },
      (server, cluster) => this.#intercept(server, cluster),
    );
  }

  async plan(): Promise<Plan> {
    const runtime = this.#runtime;
    await this.#prepare();
    runtime.run().catch((error: Error) => (this.#failure = error));
    try {
      await this.#settle();
      if (await this.#startBackground()) await this.#settle();
      await this.#noteUnread();
      await this.#addCascades();
      return this.#checked(this.#recorder.result(runtime.redactor));
    } finally {
      runtime.kill(new KubeloopError('the plan has ended'));
    }
  }

  #intercept(server: Channel, cluster: Cluster): Channel {
    const { redactor } = this.#runtime;
    const entries = new Set<PlannedObject>();
    const channel = this.#channelTo(server, cluster.serverId, (entry) => {
      entries.add(entry);
      this.#recorder.planned(cluster.name, entry, redactor);
    });
    this.#written.set(cluster, { server, entries });
    this.#channels.set(cluster, channel);
    return channel;
  }

  #channelTo(server: Channel, id: string, planned: WriteListener['planned']): PlanningChannel {
    if (!this.#states.has(id)) this.#states.set(id, new PlannedState());
    const withheld = (error: Error): void => this.#recorder.stop(error);
    return new PlanningChannel(server, this.#states.get(id)!, { planned, withheld });
  }

  /** Makes sure that the hub answers, sets the scope, and puts the objects of `-f` in place. */
  async #prepare(): Promise<void> {
    const { options, substitutes, timeout } = this.#request;
    const { connection } = options;
    const { log, redactor } = this.#runtime;
    const server = new Requester(connection, {
      log,
      userAgent: 'kubeloop',
      timeouts: { request: timeout },
    });
    const channel = this.#channelTo(server, shortHash(connection.server, 8), (entry) => {
      for (const object of [entry.stored, entry.planned]) redactor.addFrom(object);
      this.#recorder.substituted(entry);
    });
    const namespace = this.#request.namespace ?? connection.namespace ?? 'default';
    const client = clientOf(channel, namespace);
    try {
      await client.request('/api');
      await this.#setScope(client, namespace);
      const namespacesFirst = substitutes.toSorted(
        (a, b) => Number(b.kind === 'Namespace') - Number(a.kind === 'Namespace'),
      );
      for (const manifest of namespacesFirst) {
        redactor.addFrom(manifest);
        await substitute(client, manifest, namespace).catch((error: unknown) => {
          if (!(error instanceof KubeloopError)) throw error;
          this.#recorder.addGap('notPreviewed', `in the file: ${error.message}`);
        });
      }
      if (this.#request.namespace) {
        this.#lacksNamespace = await client.get(Namespace, namespace).then(
          (found) => !found,
          (error: unknown) => (isForbidden(error) ? false : Promise.reject(error)),
        );
      }
    } finally {
      server.close();
    }
  }

  async #setScope(client: Client, defaultNamespace: string): Promise<void> {
    const { object, namespace } = this.#request;
    this.#recorder.scope = { namespace };
    if (!object) return;
    const kinds = (await client.kinds()).filter((it) => isNamed(it, object.type));
    if (kinds.length === 0)
      throw new KubeloopError(
        `the cluster has no type "${object.type}"; kubectl api-resources lists them`,
      );
    this.#recorder.scope = { namespace: defaultNamespace, kinds, name: object.name };
  }

  /** The scope's objects may belong to controllers that those outside it start with `ctx.start`. */
  async #startBackground(): Promise<boolean> {
    const { object, namespace } = this.#request;
    const found = this.#recorder.records.filter((it) => it.hadObject);
    const manager = this.#runtime.core?.manager;
    if (!manager || (object ? found.length > 0 : !namespace)) return false;
    for (const { name } of manager.ownRunners.map(({ spec }) => spec.controller))
      if (!found.some((it) => it.controller === name)) this.#recorder.background.add(name);
    await manager.assign(fullAssignment);
    return true;
  }

  /** Waits until nothing is left to run, or the servers have been silent for too long. */
  async #settle(): Promise<void> {
    const { timeout, options } = this.#request;
    let activeAt = performance.now();
    for (let quiet = 0; quiet < 3;) {
      await pause(pollMs);
      if (this.#failure) throw this.#failure;
      if (options.signal?.aborted) throw new KubeloopError('the plan was interrupted');
      if (this.#recorder.running > 0) activeAt = performance.now();
      const work = this.#recorder.running > 0 ? 'a run' : this.#work();
      quiet = work || this.#continueRuns() ? 0 : quiet + 1;
      for (const { answeredAt } of this.#channels.values())
        activeAt = Math.max(activeAt, answeredAt);
      if (work && performance.now() - activeAt > timeout) {
        const cause = `${work} did not come within ${formatDuration(timeout)}; --timeout allows more`;
        return this.#recorder.addGap('notPreviewed', cause);
      }
    }
  }

  /** Something that may still lead to a run. */
  #work(): string | undefined {
    const { core, isActive } = this.#runtime;
    if (!core || !isActive || core.manager.isChanging) return 'the start of a controller';
    const provider = providersOf(core).find((it) => it.isBusy);
    if (provider) return `the members of provider "${provider.name}"`;
    for (const [cluster, { underWay, label }] of this.#channels) {
      if (cluster.signal.aborted || 'reason' in cluster.channel.state) continue;
      const syncing = [...cluster.cache.informers()].find(({ state }) => state.name === 'syncing');
      if (syncing) return `the list of ${syncing.spec.kind.kind} in ${label}`;
      if (underWay > 0) return `an answer of ${label}`;
    }
    const isDue = core.manager.runners.some((it) =>
      it.report().some(({ state }) => state === 'due'),
    );
    return isDue ? 'the turn of an object' : undefined;
  }

  /** Wakes the keys that would soon run again. Says whether there are any. */
  #continueRuns(): boolean {
    const due = this.#recorder.takeDue();
    for (const record of due) {
      const runner = this.#runtime.core!.manager.runners.find(
        ({ spec }) => spec.controller.name === record.controller,
      );
      runner?.wake(record.key, { priority: 'high' });
    }
    return due.length > 0;
  }

  /** Adds a gap for each source of objects that could not be read, and each outdated CRD. */
  async #noteUnread(): Promise<void> {
    const { core, outdatedCrds } = this.#runtime;
    if (!core) return;
    const recorder = this.#recorder;
    for (const { name, error, isCurrent } of providersOf(core)) {
      const cause = error ? messageOf(error) : 'one of its reads failed';
      if (!isCurrent)
        recorder.addGap('notPreviewed', `provider "${name}" cannot list its members: ${cause}`);
    }
    for (const { name, state, reason } of fleetsOf(core).flatMap(({ infos }) => infos))
      if (reason && state !== 'slow')
        recorder.addGap('notPreviewed', `cluster "${name}" is ${state}: ${reason}`);
    for (const [{ role, signal, channel }] of this.#channels)
      if (role !== 'member' && !signal.aborted && 'reason' in channel.state)
        recorder.addGap('notPreviewed', `cannot use ${channel.label}: ${channel.state.reason}`);
    for (const watches of core.manager.runners.flatMap((it) => [...it.clusterWatches])) {
      if ('reason' in watches.cluster.channel.state) continue;
      for (const { state } of watches.primaries)
        if ('error' in state)
          recorder.addGap(
            state.name === 'missing' ? 'unknown' : 'notPreviewed',
            state.error.message,
          );
    }
    const warnings = await outdatedCrds;
    for (const warning of warnings ?? []) recorder.addGap('unknown', warning);
  }

  /** Adds what the control plane would delete after the plan's writes. */
  async #addCascades(): Promise<void> {
    const recorder = this.#recorder;
    const { signal } = this.#request.options;
    for (const [{ name, serverId }, { server, entries }] of this.#written) {
      const state = this.#states.get(serverId)!;
      const written = [...entries].filter((it) => recorder.hasChange(it));
      const cascade = cascadeOf(written, state, clientOf(server));
      const { deleted, failure } = await abortable(cascade, signal).catch((error: unknown) => ({
        deleted: [],
        failure: `objects: ${messageOf(error)}`,
      }));
      for (const { kind, object, deletedWith } of deleted) {
        const entry = state.set({ ...kind, ...object.metadata }, object, undefined);
        recorder.planned(name, entry, this.#runtime.redactor, deletedWith);
      }
      if (failure) recorder.addGap('unknown', `the deletions may also delete ${failure}`);
    }
  }

  #checked(plan: Plan): Plan {
    const { object, namespace } = this.#request;
    if (plan.objects > 0 || plan.gaps.length > 0) return plan;
    if (this.#lacksNamespace)
      throw new KubeloopError(`the cluster has no namespace ${namespace}; check -n and --context`);
    if (!object) return plan;
    throw new KubeloopError(
      `the operator reconciles no ${object.type}/${object.name} in namespace ${this.#recorder.scope.namespace}; check the name and -n`,
    );
  }
}

function clientOf(channel: Channel, namespace?: string): Client {
  return new ResourceClient({
    channel,
    discovery: new Discovery(),
    namespace: () => namespace,
    fieldManager: 'kubeloop',
  });
}

function fleetsOf({ fleet, manager }: Core): Fleet[] {
  return [...new Set([fleet, ...manager.runners.map((it) => it.fleet)])];
}

function providersOf(core: Core): ProviderLoop[] {
  return fleetsOf(core).flatMap(({ providers }) => providers);
}
