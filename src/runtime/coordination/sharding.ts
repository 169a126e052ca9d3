import { onAbort, pause, AbortScope } from '../../support/abort.js';
import { systemClock } from '../../support/clock.js';
import { within } from '../../support/deadline.js';
import { formatDuration } from '../../support/duration.js';
import { KubeloopError, messageOf } from '../../support/errors.js';
import type { Counter, Gauge } from '../../support/metrics.js';
import type { Coordinator, CoordinatorEnv } from './coordinator.js';
import { badOption, type LeaseOptions, type LeaseSettings, settle } from './settings.js';
import { type PeerLease, ShardLeases } from './shard-leases.js';
import * as plan from './shard-plan.js';
import { Tenure } from './tenure.js';
import { Trouble } from './trouble.js';

export interface ShardOptions extends LeaseOptions {
  /** What the replicas divide: whole members and the hub's keys (`cluster`, the default), or all keys. */
  readonly by?: 'cluster' | 'key';
}

const feature = 'sharding';
const slowDrain = 30_000;

/** Divides the work among replicas, each with a Lease of its own. The rules are in shard-plan.ts. */
export function createSharding(options: ShardOptions, env: CoordinatorEnv): Coordinator {
  const { by = 'cluster' } = options;
  if (by !== 'cluster' && by !== 'key') {
    throw badOption(feature, 'by', by, '"cluster" or "key"');
  }
  return new Sharding(by, settle(feature, options, env.namespace), env);
}

/** One stay in the group, from joining until the replica stops or fences itself. */
interface Membership {
  readonly tenure: Tenure;
  state: plan.ShardState;
  /** The last share that the log and the gauge have told of. */
  announced?: plan.Share;
  renewAt: number;
  /** Cuts short the wait before the next round. */
  wake(): void;
}

class Sharding implements Coordinator {
  readonly #env: CoordinatorEnv;
  readonly #settings: LeaseSettings;
  readonly #leases: ShardLeases;
  readonly #trouble: Trouble;
  readonly #burialTrouble: Trouble;
  readonly #members: Gauge;
  readonly #fences: Counter;
  #sightings: plan.Sightings = new Map();
  #obstacles = new Set<string>();
  #burying = false;
  #tenure: Tenure | undefined;

  constructor(by: string, settings: LeaseSettings, env: CoordinatorEnv) {
    const { client, operator, log, metrics } = env;
    this.#env = env;
    this.#settings = settings;
    this.#leases = new ShardLeases(client, operator, by, settings);
    const rights = `list, create, update and delete on leases.coordination.k8s.io in namespace ${settings.namespace}`;
    this.#trouble = new Trouble(log, `use the shard leases in ${settings.namespace}`, rights);
    this.#burialTrouble = new Trouble(log, 'delete the leases of dead replicas', rights);
    this.#members = metrics.gauge({
      name: 'kubeloop_shard_members',
      help: 'Replicas that this one divides the work among; 0 while it is not a member.',
    });
    this.#fences = metrics.counter({
      name: 'kubeloop_shard_fenced_total',
      help: 'Times that this replica stopped all work because it lost its Lease.',
    });
    this.#members.set({}, 0);
    this.#fences.inc({}, 0);
  }

  holds(): boolean {
    return this.#tenure?.holds() ?? false;
  }

  async run(signal: AbortSignal): Promise<void> {
    const { log, workload, release, operator } = this.#env;
    const { identity, namespace, leaseDurationSeconds, requestTimeout } = this.#settings;
    while (!signal.aborted) {
      log.info({ identity, group: `${namespace}/${operator}` }, 'Joining the shard group');
      await this.#stay(signal);
      // Aborted runs get as long to end as the peers would wait for this replica anyway.
      const ended = () => workload.assign(() => false);
      await within(leaseDurationSeconds * 1000, signal, ended).catch(() => {});
    }
    if (!release()) {
      return log.warn('Leaving the shard lease to expire, since some runs have not ended');
    }
    try {
      await within(requestTimeout, undefined, (limit) => this.#leases.withdraw(limit));
      log.info('Left the shard group');
    } catch (error) {
      log.warn({ error: messageOf(error) }, 'Leaving the shard lease to expire');
    }
  }

  async #stay(signal: AbortSignal): Promise<void> {
    const { identity, renewDeadline, pollPeriod } = this.#settings;
    const tenure = new Tenure(signal, renewDeadline, () =>
      fenced(`was not renewed for ${formatDuration(renewDeadline)}${this.#trouble.suffix}`),
    );
    this.#tenure = tenure;
    onAbort(tenure.signal, () => {
      this.#members.set({}, 0);
      if (!signal.aborted) this.#fence(tenure.signal.reason as Error);
    });
    const membership: Membership = { tenure, state: plan.joining(identity), renewAt: 0, wake() {} };
    while (!tenure.signal.aborted) {
      const rest = new AbortScope(tenure.signal);
      membership.wake = () => rest.abort();
      let wait = pollPeriod;
      try {
        await this.#round(membership);
        this.#trouble.passed();
        wait = Math.min(wait, membership.renewAt - systemClock.now());
      } catch (error) {
        if (!tenure.signal.aborted) this.#trouble.failed(error);
      }
      await pause(wait, rest.signal);
      rest.release();
    }
  }

  // The list comes first: a replica that cannot see its peers must not stay a member.
  async #round(membership: Membership): Promise<void> {
    const { tenure } = membership;
    const { requestTimeout, retryPeriod } = this.#settings;
    const startedAt = systemClock.now();
    const { present, peers } = await within(requestTimeout, tenure.signal, (signal) =>
      this.#leases.list(signal),
    );
    const endedAt = systemClock.now();
    if (tenure.begun && !tenure.holds()) return tenure.renewed(endedAt);
    if (tenure.begun && !present) return tenure.end(fenced('was deleted'));
    const { sightings, live, dead } = plan.sight(this.#sightings, peers, { startedAt, endedAt });
    this.#sightings = sightings;
    this.#explain(live);
    void this.#bury(dead, tenure.signal);
    this.#adopt(
      membership,
      plan.listed(
        membership.state,
        live.map(({ identity, view }) => ({ identity, view })),
      ),
    );

    const { phase, view } = membership.state;
    const sentAt = systemClock.now();
    if (phase !== 'publishing' && sentAt < membership.renewAt) return;
    await within(requestTimeout, tenure.signal, (signal) => this.#leases.publish(view, signal));
    tenure.renewed(sentAt);
    if (!tenure.holds()) return;
    membership.renewAt = sentAt + retryPeriod;
    membership.state = plan.published(membership.state, view);
    if (phase === 'publishing') membership.wake();
  }

  /** Makes the workload follow a new state. A drain goes on in the background, between renewals. */
  #adopt(membership: Membership, state: plan.ShardState): void {
    const { log, workload } = this.#env;
    const { tenure, state: before } = membership;
    membership.state = state;
    // A share that a drain has cut down may be the final one already.
    if (state.phase === 'published' && state.share && state.share !== membership.announced) {
      membership.announced = state.share;
      const waitingFor = state.share.rivals.map(({ identity }) => identity);
      this.#members.set({}, state.view.length);
      log.info({ members: state.view, waitingFor }, 'Took a share of the work');
    }
    if (!state.share || state.share === before.share) return;
    const assigned = workload.assign(plan.ownership(state));
    assigned.catch((error: Error) => tenure.end(error));
    if (state.phase !== 'draining') return;
    log.info({ members: state.next }, 'The shard group changed; draining');
    const draining = new AbortScope(tenure.signal);
    void pause(slowDrain, draining.signal).then(() => {
      if (!draining.signal.aborted) log.warn('The handover still waits for runs to end');
    });
    const finish = (): void => {
      draining.abort();
      membership.state = plan.drained(membership.state);
      membership.wake();
    };
    assigned.then(finish, () => {});
  }

  #fence(reason: Error): void {
    this.#env.workload.abort(reason);
    this.#fences.inc();
    this.#env.log.error(
      { error: messageOf(reason) },
      'Stopped all work until this replica rejoins',
    );
  }

  /** Says once why a peer keeps this replica from working. */
  #explain(live: readonly PeerLease[]): void {
    const obstacles = live.filter(
      (peer) => peer.foreign || peer.identity === this.#settings.identity,
    );
    for (const { name, identity, foreign } of obstacles) {
      if (this.#obstacles.has(name)) continue;
      const why = foreign ? 'divides the work in another way' : 'has the same identity';
      this.#env.log.warn({ lease: name, identity }, `Waiting for a replica that ${why} to go`);
    }
    this.#obstacles = new Set(obstacles.map(({ name }) => name));
  }

  async #bury(dead: readonly PeerLease[], parent: AbortSignal): Promise<void> {
    if (this.#burying) return;
    this.#burying = true;
    try {
      for (const lease of dead) {
        await within(this.#settings.requestTimeout, parent, (s) => this.#leases.bury(lease, s));
        this.#burialTrouble.passed();
      }
    } catch (error) {
      if (!parent.aborted) this.#burialTrouble.failed(error);
    } finally {
      this.#burying = false;
    }
  }
}

function fenced(what: string): Error {
  return new KubeloopError(`this replica's shard Lease ${what}`);
}
