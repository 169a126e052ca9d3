/*
 * Sharding: the replicas divide the work among themselves, with no leader. Each has a Lease of its
 * own, which shows that it is alive and holds its view, the list of replicas that it knows of. A unit
 * of work (a member cluster or a key) goes to one replica of the view by rendezvous hashing.
 *
 * Guarantees: two replicas never run one unit at the same time, as long as runs stop when they are
 * aborted. The rules that ensure this are in shard-plan.ts; this file does their I/O and timing.
 *
 * A replica lists the Leases, and renews its own, in a loop. Its phases:
 *   publishing  Writes a new view to its Lease. Then `published`.
 *   published   Runs the units that its view gives it, except those that a peer still claims.
 *   draining    The replicas have changed. Waits up to 1 s for the runs of units that it loses, then
 *               publishes.
 *
 * What can go wrong:
 *   - Its Lease is not renewed within `renewDeadline`, or is deleted: the replica fences itself, which
 *     means that it aborts every run. It then joins again.
 *   - A peer dies: once its Lease has stayed unchanged for its duration, the others take its units and
 *     delete that Lease.
 *   - A peer shards in another way, or has the same identity: this replica waits until it has gone.
 *   - A run does not end: its Lease names that key as held until it does, and all other keys move.
 */
import { onAbort, pause, AbortScope } from '../../support/abort.js';
import { systemClock } from '../../support/clock.js';
import { within } from '../../support/deadline.js';
import { formatDuration } from '../../support/duration.js';
import { KubeloopError, messageOf } from '../../support/errors.js';
import type { Counter, Gauge } from '../../support/metrics.js';
import type { Coordinator, CoordinatorEnv } from './coordinator.js';
import { badOption, type LeaseOptions, type LeaseSettings, leaseSettings } from './settings.js';
import { type PeerLease, ShardLeases } from './shard-leases.js';
import * as plan from './shard-plan.js';
import { LeaseTerm } from './lease-term.js';
import { FailureLog } from './failure-log.js';

export interface ShardOptions extends LeaseOptions {
  /** What the replicas divide: whole members and the hub's keys (`cluster`, the default), or all keys. */
  readonly by?: 'cluster' | 'key';
}

const feature = 'sharding';
const maxDrainMs = 1000;
/** With more runs than this to hold, a drain goes on, so that their keys fit in an annotation. */
const maxHeldKeys = 200;

/** Checks the options, and gives a coordinator that divides the work among the replicas. */
export function createSharding(options: ShardOptions, env: CoordinatorEnv): Coordinator {
  const { by = 'cluster' } = options;
  if (by !== 'cluster' && by !== 'key') {
    throw badOption(feature, 'by', by, '"cluster" or "key"');
  }
  return new Sharding(by, leaseSettings(feature, options, env.namespace), env);
}

/** The state from joining the group until the replica stops or fences itself. */
interface Membership {
  readonly term: LeaseTerm;
  state: plan.ShardState;
  /** The last assignment that was logged and put in the gauge. */
  announced?: plan.ShardAssignment;
  renewAt: number;
  /** Cuts short the wait before the next sync. */
  wake(): void;
}

class Sharding implements Coordinator {
  readonly #env: CoordinatorEnv;
  readonly #settings: LeaseSettings;
  readonly #leases: ShardLeases;
  readonly #failures: FailureLog;
  readonly #cleanupFailures: FailureLog;
  readonly #members: Gauge;
  readonly #fences: Counter;
  #observations: plan.LeaseObservations = new Map();
  #blockers = new Set<string>();
  /** The held keys that were last published. */
  #held: readonly string[] = [];
  #deletingExpired = false;
  #term: LeaseTerm | undefined;

  constructor(by: string, settings: LeaseSettings, env: CoordinatorEnv) {
    const { client, operator, log, metrics } = env;
    this.#env = env;
    this.#settings = settings;
    this.#leases = new ShardLeases(client, operator, by, settings);
    const rights = `list, create, update and delete on leases.coordination.k8s.io in namespace ${settings.namespace}`;
    this.#failures = new FailureLog(log, `use the shard leases in ${settings.namespace}`, rights);
    this.#cleanupFailures = new FailureLog(log, 'delete the leases of dead replicas', rights);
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
    return this.#term?.holds() ?? false;
  }

  async run(signal: AbortSignal): Promise<void> {
    const { log, workload, isDrained, operator } = this.#env;
    const { identity, namespace, leaseDurationSeconds, requestTimeout } = this.#settings;
    while (!signal.aborted) {
      log.info({ identity, group: `${namespace}/${operator}` }, 'Joining the shard group');
      await this.#runMembership(signal);
      // Aborted runs get as long to end as the peers would wait for this replica anyway.
      const ended = () => workload.assign(() => false);
      await within(leaseDurationSeconds * 1000, signal, ended).catch(() => {});
    }
    if (!isDrained()) {
      return log.warn('Leaving the shard lease to expire, since some runs have not ended');
    }
    try {
      await within(requestTimeout, undefined, (limit) => this.#leases.deleteOwn(limit));
      log.info('Left the shard group');
    } catch (error) {
      log.warn({ error: messageOf(error) }, 'Leaving the shard lease to expire');
    }
  }

  async #runMembership(signal: AbortSignal): Promise<void> {
    const { identity, renewDeadline, pollPeriod } = this.#settings;
    const term = new LeaseTerm(signal, renewDeadline, () =>
      fenced(`was not renewed for ${formatDuration(renewDeadline)}${this.#failures.suffix}`),
    );
    this.#term = term;
    onAbort(term.signal, () => {
      this.#members.set({}, 0);
      if (!signal.aborted) this.#fence(term.signal.reason as Error);
    });
    const membership: Membership = { term, state: plan.joining(identity), renewAt: 0, wake() {} };
    while (!term.signal.aborted) {
      const sleep = new AbortScope(term.signal);
      membership.wake = () => sleep.abort();
      let wait = pollPeriod;
      try {
        await this.#sync(membership);
        this.#failures.succeeded();
        wait = Math.min(wait, membership.renewAt - systemClock.now());
      } catch (error) {
        if (!term.signal.aborted) this.#failures.failed(error);
      }
      await pause(wait, sleep.signal);
      sleep.release();
    }
  }

  // The list comes first: a replica that cannot see its peers must not stay a member.
  async #sync(membership: Membership): Promise<void> {
    const { term } = membership;
    const { requestTimeout, retryPeriod } = this.#settings;
    const startedAt = systemClock.now();
    const { present, peers } = await within(requestTimeout, term.signal, (signal) =>
      this.#leases.list(signal),
    );
    const endedAt = systemClock.now();
    if (term.begun && !term.holds()) return term.renewed(endedAt);
    if (term.begun && !present) return term.end(fenced('was deleted'));
    const { observations, live, expired } = plan.classifyLeases(this.#observations, peers, {
      startedAt,
      endedAt,
    });
    this.#observations = observations;
    this.#reportBlockers(live);
    void this.#deleteExpired(expired, term.signal);
    this.#applyState(
      membership,
      plan.listed(
        membership.state,
        live.map(({ identity, view, held }) => ({ identity, view, held })),
      ),
    );

    const { phase, view } = membership.state;
    const sentAt = systemClock.now();
    if (phase !== 'publishing' && sentAt < membership.renewAt) return;
    const held = plan.heldKeys(membership.state, this.#env.workload.running());
    await within(requestTimeout, term.signal, (signal) =>
      this.#leases.publish({ view, held }, signal),
    );
    const added = held.filter((key) => !this.#held.includes(key));
    if (added.length > 0)
      this.#env.log.info({ keys: added }, 'Holding keys of other replicas until their runs end');
    this.#held = held;
    term.renewed(sentAt);
    if (!term.holds()) return;
    membership.renewAt = sentAt + retryPeriod;
    membership.state = plan.published(membership.state, view);
    if (phase === 'publishing') membership.wake();
  }

  /** Makes the workload follow a new state. A drain goes on in the background, between renewals. */
  #applyState(membership: Membership, state: plan.ShardState): void {
    const { log, workload } = this.#env;
    const { term, state: before } = membership;
    membership.state = state;
    // Compared with `announced` and not with `before`: the assignment that a drain left may already
    // be the final one, and has not been logged yet.
    if (
      state.phase === 'published' &&
      state.assignment &&
      state.assignment !== membership.announced
    ) {
      membership.announced = state.assignment;
      const waitingFor = state.assignment.conflictingPeers.map(({ identity }) => identity);
      this.#members.set({}, state.view.length);
      log.info({ members: state.view, waitingFor }, 'Took a share of the work');
    }
    if (!state.assignment || state.assignment === before.assignment) return;
    const assigned = workload.assign(plan.ownership(state), state.assignment.held);
    assigned.catch((error: Error) => term.end(error));
    if (state.phase !== 'draining') return;
    log.info({ members: state.next }, 'The shard group changed; draining');
    void this.#drain(state, assigned, term.signal).then(() => {
      membership.state = plan.drained(membership.state);
      membership.wake();
    });
  }

  async #drain(
    state: plan.ShardState,
    assigned: Promise<void>,
    signal: AbortSignal,
  ): Promise<void> {
    const draining = new AbortScope(signal);
    assigned.then(
      () => draining.abort(),
      () => {},
    );
    const toHold = (): number =>
      plan.heldKeys(plan.drained(state), this.#env.workload.running()).length;
    do await pause(maxDrainMs, draining.signal);
    while (!draining.aborted && toHold() > maxHeldKeys);
    draining.release();
  }

  #fence(reason: Error): void {
    this.#env.workload.abort(reason);
    this.#fences.inc();
    this.#env.log.error(
      { error: messageOf(reason) },
      'Stopped all work until this replica rejoins',
    );
  }

  /** Logs once why a peer keeps this replica from working. */
  #reportBlockers(live: readonly PeerLease[]): void {
    const blockers = live.filter(
      (peer) => peer.incompatible || peer.identity === this.#settings.identity,
    );
    for (const { name, identity, incompatible } of blockers) {
      if (this.#blockers.has(name)) continue;
      const why = incompatible ? 'divides the work in another way' : 'has the same identity';
      this.#env.log.warn({ lease: name, identity }, `Waiting for a replica that ${why} to go`);
    }
    this.#blockers = new Set(blockers.map(({ name }) => name));
  }

  async #deleteExpired(expired: readonly PeerLease[], parent: AbortSignal): Promise<void> {
    if (this.#deletingExpired) return;
    this.#deletingExpired = true;
    try {
      for (const lease of expired) {
        await within(this.#settings.requestTimeout, parent, (s) =>
          this.#leases.deleteExpired(lease, s),
        );
        this.#cleanupFailures.succeeded();
      }
    } catch (error) {
      if (!parent.aborted) this.#cleanupFailures.failed(error);
    } finally {
      this.#deletingExpired = false;
    }
  }
}

function fenced(what: string): Error {
  return new KubeloopError(`this replica's shard Lease ${what}`);
}
