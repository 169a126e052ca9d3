import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import { isDnsLabel } from '../../objects/names.js';
import { formatDuration } from '../../support/duration.js';
import { KubeloopError } from '../../support/errors.js';

/** What leader election and sharding have in common. Durations are milliseconds. */
export interface LeaseOptions {
  /** Default: the namespace that the operator runs in. */
  readonly namespace?: string;
  /** Unique among the replicas. Default `<host name>_<UUID>`. */
  readonly identity?: string;
  /** How long the others wait for a silent replica. Rounded up to seconds. Default 15 seconds. */
  readonly leaseDuration?: number;
  /** How long a replica works on without a renewal. Default 10 seconds. */
  readonly renewDeadline?: number;
  /** The time between renewals. Default 2 seconds. */
  readonly retryPeriod?: number;
}

export interface LeaseSettings extends Required<Omit<LeaseOptions, 'leaseDuration'>> {
  readonly leaseDurationSeconds: number;
  /** The time between reads of other replicas' Leases. */
  readonly pollPeriod: number;
  readonly requestTimeout: number;
}

const defaultRenewDeadline = 10_000;
const maxDurationMs = 86_400_000;

/** Fills in the defaults, and throws on options that cannot work. */
export function leaseSettings(
  feature: string,
  options: LeaseOptions,
  defaultNamespace: string,
): LeaseSettings {
  const { namespace = defaultNamespace, identity = `${hostname()}_${randomUUID()}` } = options;
  const {
    leaseDuration = 15_000,
    renewDeadline = defaultRenewDeadline,
    retryPeriod = 2000,
  } = options;
  if (typeof namespace !== 'string' || !isDnsLabel(namespace)) {
    throw badOption(feature, 'namespace', namespace, 'the name of a namespace');
  }
  if (typeof identity !== 'string' || identity === '') {
    throw badOption(feature, 'identity', identity, 'a text that no other replica uses');
  }
  for (const [name, value] of Object.entries({ leaseDuration, renewDeadline, retryPeriod })) {
    if (typeof value !== 'number' || !(value >= 10 && value <= maxDurationMs)) {
      throw badOption(feature, name, value, 'milliseconds, from 10 up to a day');
    }
  }
  if (leaseDuration <= renewDeadline) {
    throw new KubeloopError(
      `${feature}: leaseDuration (${formatDuration(leaseDuration)}) must be longer than renewDeadline (${formatDuration(renewDeadline)}), so that a replica stops before another takes over`,
    );
  }
  if (renewDeadline <= 1.2 * retryPeriod) {
    throw new KubeloopError(
      `${feature}: renewDeadline (${formatDuration(renewDeadline)}) must be longer than 1.2 times retryPeriod (${formatDuration(retryPeriod)}), so that there is time to renew`,
    );
  }
  return {
    namespace,
    identity,
    renewDeadline,
    retryPeriod,
    leaseDurationSeconds: Math.ceil(leaseDuration / 1000),
    pollPeriod: Math.min(retryPeriod, 1000),
    requestTimeout: Math.max(renewDeadline / 2, 1000),
  };
}

/**
 * Ping timeouts short enough to notice a dead connection while there is still time to renew on a
 * new one.
 */
export function pingTimeouts({ renewDeadline = defaultRenewDeadline }: LeaseOptions): {
  pingInterval: number;
  ping: number;
} {
  return { pingInterval: renewDeadline / 4, ping: renewDeadline / 4 };
}

export function badOption(feature: string, name: string, value: unknown, expected: string): Error {
  const shown = typeof value === 'number' ? value : JSON.stringify(value);
  return new KubeloopError(`${feature}: ${name} is ${shown}; it must be ${expected}`);
}
