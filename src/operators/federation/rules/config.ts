import { parseDuration } from '../../../index.js';
import type { KubeFedConfigSpec } from '../api/core.js';
import { configName } from '../api/names.js';
import { FieldErrors, switches } from './field-errors.js';
import { at, byText } from './json.js';

/** A KubeFedConfig that has been completed and checked. Durations are milliseconds. */
export interface Settings {
  /** Whether the scope is Namespaced, so that only the system namespace is federated. */
  readonly isLimited: boolean;
  readonly unavailableDelay: number;
  readonly election: {
    readonly leaseDuration: number;
    readonly renewDeadline: number;
    readonly retryPeriod: number;
  };
  readonly lockKind: 'ConfigMap' | 'Endpoints';
  readonly health: HealthSettings;
  readonly adopts: boolean;
  readonly syncWorkers: number;
  readonly statusWorkers: number;
  /** The feature gate PushReconciler. */
  readonly pushes: boolean;
  /** The feature gate SchedulerPreferences. */
  readonly schedules: boolean;
  /** The feature gate RawResourceStatusCollection. */
  readonly collectsRawStatus: boolean;
}

export interface HealthSettings {
  readonly period: number;
  readonly timeout: number;
  readonly failureThreshold: number;
  readonly successThreshold: number;
}

export const scopes = ['Cluster', 'Namespaced'] as const;

const defaults = {
  controllerDuration: { availableDelay: '20s', unavailableDelay: '1m0s', cacheSyncTimeout: '5m0s' },
  leaderElect: {
    leaseDuration: '15s',
    renewDeadline: '10s',
    retryPeriod: '5s',
    resourceLock: 'configmaps',
  },
  clusterHealthCheck: { period: '10s', timeout: '3s', failureThreshold: 3, successThreshold: 1 },
  syncController: { adoptResources: 'Enabled', maxConcurrentReconciles: 1 },
  statusController: { maxConcurrentReconciles: 1 },
};

const defaultGates = {
  PushReconciler: 'Enabled',
  RawResourceStatusCollection: 'Disabled',
  SchedulerPreferences: 'Enabled',
};

const choices: Readonly<Record<string, readonly string[]>> = {
  resourceLock: ['configmaps', 'endpoints'],
  adoptResources: switches,
};

type CompleteSpec = Required<Pick<KubeFedConfigSpec, 'scope' | 'featureGates'>> & typeof defaults;

export function withDefaults(spec: KubeFedConfigSpec): CompleteSpec {
  const gates = spec.featureGates ?? [];
  const missing = Object.entries(defaultGates)
    .filter(([name]) => !gates.some((gate) => gate.name === name))
    .map(([name, configuration]) => ({ name, configuration }));
  return {
    ...spec,
    controllerDuration: { ...defaults.controllerDuration, ...spec.controllerDuration },
    leaderElect: { ...defaults.leaderElect, ...spec.leaderElect },
    clusterHealthCheck: { ...defaults.clusterHealthCheck, ...spec.clusterHealthCheck },
    syncController: { ...defaults.syncController, ...spec.syncController },
    statusController: { ...defaults.statusController, ...spec.statusController },
    featureGates: [...gates, ...missing].sort((a, b) => byText(a.name, b.name)),
  };
}

/** Whether it has every field that {@link checkConfig} requires. */
export function isComplete(spec: KubeFedConfigSpec): boolean {
  return Object.entries(defaults).every(([section, fields]) =>
    Object.keys(fields).every((name) => at(spec, section, name) !== undefined),
  );
}

export function checkConfig(spec: KubeFedConfigSpec, old?: KubeFedConfigSpec): void {
  const errors = new FieldErrors();
  errors.oneOf('spec.scope', spec.scope, scopes);
  if (old) errors.check(old.scope === spec.scope, 'spec.scope', spec.scope, 'field is immutable');
  for (const [section, fields] of Object.entries(defaults)) {
    for (const [name, defaultValue] of Object.entries(fields)) {
      const [path, value] = [`spec.${section}.${name}`, at(spec, section, name)];
      if (choices[name]) errors.oneOf(path, value as string | undefined, choices[name]);
      else if (!errors.required(path, value)) continue;
      else if (typeof defaultValue === 'number')
        errors.check(Number(value) > 0, path, value, 'should be greater than 0');
      else errors.check(millis(value) > 0, path, value, 'should be a duration greater than 0');
    }
  }
  const { leaseDuration, renewDeadline, retryPeriod } = spec.leaderElect ?? {};
  errors.check(
    !(millis(leaseDuration) <= millis(renewDeadline)),
    'spec.leaderElect.leaseDuration',
    leaseDuration,
    'leaseDuration must be greater than renewDeadline',
  );
  errors.check(
    !(millis(renewDeadline) <= 1.2 * millis(retryPeriod)),
    'spec.leaderElect.renewDeadline',
    renewDeadline,
    'renewDeadline must be greater than 1.2 times retryPeriod',
  );
  const seen = new Set<string>();
  for (const [index, { name, configuration }] of (spec.featureGates ?? []).entries()) {
    const path = `spec.featureGates[${index}]`;
    errors.oneOf(`${path}.name`, name, Object.keys(defaultGates));
    errors.oneOf(`${path}.configuration`, configuration, switches);
    if (seen.has(name)) errors.add(`${path}.name`, `Duplicate value: "${name}"`);
    seen.add(name);
  }
  errors.throwIfAny(`KubeFedConfig ${configName}`);
}

/** Throws if the spec is invalid. */
export function settingsOf(given: KubeFedConfigSpec): Settings {
  const spec = withDefaults(given);
  checkConfig(spec);
  const { leaderElect, clusterHealthCheck: health } = spec;
  const isOn = (gate: keyof typeof defaultGates): boolean =>
    spec.featureGates.some((it) => it.name === gate && it.configuration === 'Enabled');
  return {
    isLimited: spec.scope === 'Namespaced',
    unavailableDelay: millis(spec.controllerDuration.unavailableDelay),
    election: {
      leaseDuration: millis(leaderElect.leaseDuration),
      renewDeadline: millis(leaderElect.renewDeadline),
      retryPeriod: millis(leaderElect.retryPeriod),
    },
    lockKind: leaderElect.resourceLock === 'endpoints' ? 'Endpoints' : 'ConfigMap',
    health: { ...health, period: millis(health.period), timeout: millis(health.timeout) },
    adopts: spec.syncController.adoptResources === 'Enabled',
    syncWorkers: Number(spec.syncController.maxConcurrentReconciles),
    statusWorkers: Number(spec.statusController.maxConcurrentReconciles),
    pushes: isOn('PushReconciler'),
    schedules: isOn('SchedulerPreferences'),
    collectsRawStatus: isOn('RawResourceStatusCollection'),
  };
}

/** `NaN` if the value is not a duration. */
function millis(value: unknown): number {
  try {
    return typeof value === 'string' ? parseDuration(value) : NaN;
  } catch {
    return NaN;
  }
}
