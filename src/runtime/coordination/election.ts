/*
 * Leader election through a Lease, by client-go's rules, so that it can share one with a Go program.
 *
 * Guarantees: a leader stops working `renewDeadline` after it sent its last successful renewal. The
 * others take over only after the Lease has stayed unchanged for `leaseDuration`, which is longer.
 * Each replica measures both on its own monotonic clock, so wall clocks need not agree.
 *
 * States:
 *   standing by  Polls the Lease, and writes itself in once that is free or has expired.
 *   leading      Owns all the work, and renews every `retryPeriod`.
 *   stopped      Final. A graceful stop frees the Lease, so that another replica leads at once.
 *
 * What can go wrong:
 *   - Two replicas write at once: each write carries a resourceVersion, so one gets a conflict.
 *   - A renewal fails: the leader reads the Lease again, and retries until its deadline.
 *   - The deadline passes, or the Lease names another holder: every run is aborted and `run` rejects.
 *   - The event loop is blocked past the deadline: `holds` reads the clock, so no new write is sent.
 *   - The Lease is deleted: a standby that has seen its holder still waits for a whole duration.
 *   - Some runs outlast a stop: the Lease is left to expire, since they may still be acting.
 */
import { isConflict } from '../../client/errors.js';
import { EventRecorder } from '../../cluster/event-recorder.js';
import { isDnsSubdomain } from '../../objects/names.js';
import { onAbort, pause } from '../../support/abort.js';
import { systemClock } from '../../support/clock.js';
import { within } from '../../support/deadline.js';
import { formatDuration } from '../../support/duration.js';
import { KubeloopError, messageOf } from '../../support/errors.js';
import type { Gauge } from '../../support/metrics.js';
import { LockCandidate } from './lock-candidate.js';
import type { Coordinator, CoordinatorEnv } from './coordinator.js';
import { annotationLock, leaseLock, legacyKinds, type Lock } from './locks.js';
import { badOption, type LeaseOptions, type LeaseSettings, leaseSettings } from './settings.js';
import { LeaseTerm } from './lease-term.js';
import { FailureLog } from './failure-log.js';

export interface LeaderElectionOptions extends LeaseOptions {
  /** The name of the Lease. Default: the operator's. */
  readonly name?: string;
  /** Also hold client-go's old annotation lock, in the same namespace, to keep older programs out. */
  readonly legacyLock?: { readonly kind: 'ConfigMap' | 'Endpoints'; readonly name: string };
}

const feature = 'leader election';

/** Checks the options, and gives a coordinator that elects one replica. */
export function createElection(options: LeaderElectionOptions, env: CoordinatorEnv): Coordinator {
  const { name = env.operator, legacyLock } = options;
  const checkName = (option: string, value: unknown): void => {
    if (typeof value === 'string' && isDnsSubdomain(value)) return;
    throw badOption(feature, option, value, 'lower-case letters, digits, dashes and dots');
  };
  checkName('name', name);
  if (legacyLock) {
    checkName('legacyLock.name', legacyLock.name);
    if (!Object.hasOwn(legacyKinds, legacyLock.kind)) {
      throw badOption(feature, 'legacyLock.kind', legacyLock.kind, '"ConfigMap" or "Endpoints"');
    }
  }
  return new Election(name, legacyLock, leaseSettings(feature, options, env.namespace), env);
}

class Election implements Coordinator {
  readonly #env: CoordinatorEnv;
  readonly #settings: LeaseSettings;
  readonly #name: string;
  readonly #title: string;
  readonly #lease: Lock;
  /** Every replica acquires the locks in this order, so two cannot end up with one lock each. */
  readonly #candidates: readonly LockCandidate[];
  readonly #failures: FailureLog;
  readonly #events: EventRecorder;
  readonly #status: Gauge;
  #term: LeaseTerm | undefined;

  constructor(
    name: string,
    legacy: LeaderElectionOptions['legacyLock'],
    settings: LeaseSettings,
    env: CoordinatorEnv,
  ) {
    const { client, log, metrics } = env;
    const { namespace } = settings;
    this.#env = env;
    this.#settings = settings;
    this.#name = name;
    this.#title = `${namespace}/${name}`;
    this.#lease = leaseLock(client, { namespace, name });
    const older = legacy
      ? [annotationLock(client, legacyKinds[legacy.kind], { namespace, name: legacy.name })]
      : [];
    this.#candidates = [...older, this.#lease].map((lock) => new LockCandidate(lock, settings));
    const kinds = `leases.coordination.k8s.io${legacy ? ` and ${legacyKinds[legacy.kind].plural}` : ''}`;
    this.#failures = new FailureLog(
      log,
      `use the leader lease ${this.#title}`,
      `get, create and update on ${kinds} in namespace ${namespace}`,
    );
    this.#events = new EventRecorder(client, log);
    this.#status = metrics.gauge({
      name: 'leader_election_master_status',
      help: '1 while this replica leads, otherwise 0.',
      labels: ['name'],
    });
    this.#status.set({ name }, 0);
  }

  holds(): boolean {
    return this.#term?.holds() ?? false;
  }

  async run(signal: AbortSignal): Promise<void> {
    const { log, workload, isDrained } = this.#env;
    const { identity, renewDeadline } = this.#settings;
    const term = new LeaseTerm(signal, renewDeadline, () =>
      this.#lostError(
        `was not renewed for ${formatDuration(renewDeadline)}${this.#failures.suffix}`,
      ),
    );
    this.#term = term;
    onAbort(term.signal, () => {
      this.#status.set({ name: this.#name }, 0);
      if (!signal.aborted) workload.abort(term.signal.reason as Error);
    });
    try {
      log.info({ identity }, `attempting to acquire leader lease ${this.#title}...`);
      await this.#acquire(term);
      if (!term.signal.aborted) await this.#lead(term);
      if (term.signal.reason !== signal.reason) throw term.signal.reason;
      if (!term.begun || isDrained()) await this.#release(term.begun);
      else log.warn(`Leaving lease ${this.#title} to expire, since some runs have not ended`);
    } finally {
      this.#events.close();
    }
  }

  async #acquire(term: LeaseTerm): Promise<void> {
    const { pollPeriod, retryPeriod, requestTimeout } = this.#settings;
    let leader: string | undefined;
    while (!term.signal.aborted && !term.begun) {
      let wait = pollPeriod;
      try {
        const holder = await within(requestTimeout, term.signal, async (signal) => {
          return (await this.#findOtherHolder(signal)) ?? this.#acquireOrRenew(term, signal);
        });
        this.#failures.succeeded();
        if (!holder) continue;
        if (holder.identity !== leader) {
          this.#env.log.info(
            { leader: holder.identity },
            'Standing by while another replica leads',
          );
        }
        leader = holder.identity;
        wait = Math.min(wait, holder.expiresAt - systemClock.now());
      } catch (error) {
        if (!term.signal.aborted) this.#failures.failed(error);
        if (!isConflict(error)) wait = retryPeriod;
      }
      await pause(wait, term.signal);
    }
  }

  async #lead(term: LeaseTerm): Promise<void> {
    const { log, workload } = this.#env;
    const { retryPeriod, pollPeriod, requestTimeout } = this.#settings;
    log.info(`successfully acquired lease ${this.#title}`);
    this.#status.set({ name: this.#name }, 1);
    this.#recordEvent('became leader');
    workload.assign(() => true).catch((error: Error) => term.end(error));

    let wait = retryPeriod;
    for (let failed = false; ;) {
      await pause(wait, term.signal);
      if (term.signal.aborted) return;
      const startedAt = systemClock.now();
      try {
        await within(requestTimeout, term.signal, async (signal) => {
          const holder = failed ? await this.#findOtherHolder(signal) : undefined;
          if (holder) term.end(this.#lostError(`is now held by ${holder.identity}`));
          else await this.#acquireOrRenew(term, signal);
        });
        this.#failures.succeeded();
        failed = false;
        wait = startedAt + retryPeriod - systemClock.now();
      } catch (error) {
        if (!term.signal.aborted) this.#failures.failed(error);
        // The first failure may mean that another replica leads, so look at once.
        wait = failed ? startedAt + pollPeriod - systemClock.now() : 0;
        failed = true;
      }
    }
  }

  /** The live holder that expires last, if any. */
  async #findOtherHolder(signal: AbortSignal): ReturnType<LockCandidate['observe']> {
    const askedAt = systemClock.now();
    const holders = await Promise.all(this.#candidates.map((each) => each.observe(signal)));
    return holders
      .filter((holder) => holder !== undefined && holder.expiresAt > askedAt)
      .sort((a, b) => b!.expiresAt - a!.expiresAt)[0];
  }

  async #acquireOrRenew(term: LeaseTerm, signal: AbortSignal): Promise<undefined> {
    const sentAt = systemClock.now();
    // A deadline that passed while the event loop was blocked must not be followed by a write.
    if (!term.begun || term.holds()) {
      for (const candidate of this.#candidates) await candidate.acquireOrRenew(signal);
    }
    term.renewed(sentAt);
  }

  async #release(led: boolean): Promise<void> {
    const { log } = this.#env;
    const claimed = this.#candidates.filter((candidate) => candidate.claimed);
    try {
      await within(this.#settings.requestTimeout, undefined, async (signal) => {
        for (const candidate of claimed.toReversed()) {
          // A renewal that was abandoned on its way may land between the read and the write.
          await candidate.release(signal).catch((error: unknown) => {
            return isConflict(error) ? candidate.release(signal) : Promise.reject(error);
          });
        }
        if (!led) return;
        log.info(`released lease ${this.#title}`);
        this.#recordEvent('stopped leading');
      });
    } catch (error) {
      if (led) log.warn({ error: messageOf(error) }, `Leaving lease ${this.#title} to expire`);
      return;
    }
    await within(1000, undefined, (signal) => this.#events.flush(signal)).catch(() => {});
  }

  #recordEvent(change: string): void {
    const { object } = this.#lease;
    if (!object) return;
    const { identity } = this.#settings;
    const message = `${identity} ${change}`;
    this.#events.record({
      object,
      type: 'Normal',
      reason: 'LeaderElection',
      message,
      component: identity,
    });
  }

  #lostError(what: string): Error {
    return new KubeloopError(`leader election lost: Lease ${this.#title} ${what}`);
  }
}
