import { isConflict } from '../../client/errors.js';
import { EventRecorder } from '../../cluster/event-recorder.js';
import { isDnsSubdomain } from '../../objects/names.js';
import { onAbort, pause } from '../../support/abort.js';
import { systemClock } from '../../support/clock.js';
import { within } from '../../support/deadline.js';
import { formatDuration } from '../../support/duration.js';
import { KubeloopError, messageOf } from '../../support/errors.js';
import type { Gauge } from '../../support/metrics.js';
import { Candidacy } from './candidacy.js';
import type { Coordinator, CoordinatorEnv } from './coordinator.js';
import { annotationLock, leaseLock, legacyKinds, type Lock } from './locks.js';
import { badOption, type LeaseOptions, type LeaseSettings, settle } from './settings.js';
import { Tenure } from './tenure.js';
import { Trouble } from './trouble.js';

export interface LeaderElectionOptions extends LeaseOptions {
  /** The name of the Lease. Default: the operator's. */
  readonly name?: string;
  /** Also hold client-go's old annotation lock, in the same namespace, to keep older programs out. */
  readonly legacyLock?: { readonly kind: 'ConfigMap' | 'Endpoints'; readonly name: string };
}

const feature = 'leader election';

/** Elects one replica through a Lease, by the same rules as client-go. */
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
  return new Election(name, legacyLock, settle(feature, options, env.namespace), env);
}

class Election implements Coordinator {
  readonly #env: CoordinatorEnv;
  readonly #settings: LeaseSettings;
  readonly #name: string;
  readonly #title: string;
  readonly #lease: Lock;
  /** Claimed in this order by every replica, so two cannot end up with one lock each. */
  readonly #candidacies: readonly Candidacy[];
  readonly #trouble: Trouble;
  readonly #events: EventRecorder;
  readonly #status: Gauge;
  #tenure: Tenure | undefined;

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
    this.#candidacies = [...older, this.#lease].map((lock) => new Candidacy(lock, settings));
    const kinds = `leases.coordination.k8s.io${legacy ? ` and ${legacyKinds[legacy.kind].plural}` : ''}`;
    this.#trouble = new Trouble(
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
    return this.#tenure?.holds() ?? false;
  }

  async run(signal: AbortSignal): Promise<void> {
    const { log, workload, release } = this.#env;
    const { identity, renewDeadline } = this.#settings;
    const tenure = new Tenure(signal, renewDeadline, () =>
      this.#loss(`was not renewed for ${formatDuration(renewDeadline)}${this.#trouble.suffix}`),
    );
    this.#tenure = tenure;
    onAbort(tenure.signal, () => {
      this.#status.set({ name: this.#name }, 0);
      if (!signal.aborted) workload.abort(tenure.signal.reason as Error);
    });
    try {
      log.info({ identity }, `attempting to acquire leader lease ${this.#title}...`);
      await this.#campaign(tenure);
      if (!tenure.signal.aborted) await this.#lead(tenure);
      if (tenure.signal.reason !== signal.reason) throw tenure.signal.reason;
      if (!tenure.begun || release()) await this.#resign(tenure.begun);
      else log.warn(`Leaving lease ${this.#title} to expire, since some runs have not ended`);
    } finally {
      this.#events.close();
    }
  }

  async #campaign(tenure: Tenure): Promise<void> {
    const { pollPeriod, retryPeriod, requestTimeout } = this.#settings;
    let leader: string | undefined;
    while (!tenure.signal.aborted && !tenure.begun) {
      let wait = pollPeriod;
      try {
        const rival = await within(requestTimeout, tenure.signal, async (signal) => {
          return (await this.#findRival(signal)) ?? this.#claim(tenure, signal);
        });
        this.#trouble.passed();
        if (!rival) continue;
        if (rival.identity !== leader) {
          this.#env.log.info({ leader: rival.identity }, 'Standing by while another replica leads');
        }
        leader = rival.identity;
        wait = Math.min(wait, rival.expiresAt - systemClock.now());
      } catch (error) {
        if (!tenure.signal.aborted) this.#trouble.failed(error);
        if (!isConflict(error)) wait = retryPeriod;
      }
      await pause(wait, tenure.signal);
    }
  }

  async #lead(tenure: Tenure): Promise<void> {
    const { log, workload } = this.#env;
    const { retryPeriod, pollPeriod, requestTimeout } = this.#settings;
    log.info(`successfully acquired lease ${this.#title}`);
    this.#status.set({ name: this.#name }, 1);
    this.#announce('became leader');
    workload.assign(() => true).catch((error: Error) => tenure.end(error));

    let wait = retryPeriod;
    for (let failed = false; ;) {
      await pause(wait, tenure.signal);
      if (tenure.signal.aborted) return;
      const startedAt = systemClock.now();
      try {
        await within(requestTimeout, tenure.signal, async (signal) => {
          const rival = failed ? await this.#findRival(signal) : undefined;
          if (rival) tenure.end(this.#loss(`is now held by ${rival.identity}`));
          else await this.#claim(tenure, signal);
        });
        this.#trouble.passed();
        failed = false;
        wait = startedAt + retryPeriod - systemClock.now();
      } catch (error) {
        if (!tenure.signal.aborted) this.#trouble.failed(error);
        // The first failure may mean that another replica leads, so look at once.
        wait = failed ? startedAt + pollPeriod - systemClock.now() : 0;
        failed = true;
      }
    }
  }

  /** The live holder that expires last, if any. */
  async #findRival(signal: AbortSignal): ReturnType<Candidacy['look']> {
    const askedAt = systemClock.now();
    const rivals = await Promise.all(this.#candidacies.map((each) => each.look(signal)));
    return rivals
      .filter((rival) => rival !== undefined && rival.expiresAt > askedAt)
      .sort((a, b) => b!.expiresAt - a!.expiresAt)[0];
  }

  async #claim(tenure: Tenure, signal: AbortSignal): Promise<undefined> {
    const sentAt = systemClock.now();
    // A deadline that passed while the event loop was blocked must not be followed by a write.
    if (!tenure.begun || tenure.holds()) {
      for (const candidacy of this.#candidacies) await candidacy.claim(signal);
    }
    tenure.renewed(sentAt);
  }

  async #resign(led: boolean): Promise<void> {
    const { log } = this.#env;
    const claimed = this.#candidacies.filter((candidacy) => candidacy.claimed);
    try {
      await within(this.#settings.requestTimeout, undefined, async (signal) => {
        for (const candidacy of claimed.toReversed()) {
          // A renewal that was abandoned on its way may land between the read and the write.
          await candidacy.release(signal).catch((error: unknown) => {
            return isConflict(error) ? candidacy.release(signal) : Promise.reject(error);
          });
        }
        if (!led) return;
        log.info(`released lease ${this.#title}`);
        this.#announce('stopped leading');
      });
    } catch (error) {
      if (led) log.warn({ error: messageOf(error) }, `Leaving lease ${this.#title} to expire`);
      return;
    }
    await within(1000, undefined, (signal) => this.#events.flush(signal)).catch(() => {});
  }

  #announce(change: string): void {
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

  #loss(what: string): Error {
    return new KubeloopError(`leader election lost: Lease ${this.#title} ${what}`);
  }
}
