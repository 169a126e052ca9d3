import type { RuntimeEnv } from '../cluster/runtime-env.js';
import { isState, valueIn } from '../definition/state.js';
import { within } from '../support/deadline.js';
import { KubeloopError, messageOf } from '../support/errors.js';
import { answerWith, internalError, notFound, type TextReply } from '../support/http.js';
import { closeServer, listen } from '../support/listen.js';
import { printable, type Logger } from '../support/log.js';
import { http } from '../support/node-http.js';
import type { Operator, Probe } from './operator.js';

/** Passes by returning, and fails by throwing its reason. */
export type HealthCheck = () => void | Promise<void>;

type Checks = Readonly<Record<string, HealthCheck>>;

export interface ProbeOptions {
  readonly address: string;
  readonly liveness: Checks;
  readonly readiness: Checks;
  readonly log: Logger;
}

const checkTimeout = 5000;
const ok: TextReply = { status: 200, body: 'ok' };

/** Serves `/healthz` and `/readyz`, and each check alone below them. */
export async function serveProbes(
  options: ProbeOptions,
): Promise<{ close(signal: AbortSignal): Promise<void> }> {
  const server = http.createServer(
    answerWith(async ({ path, query }) => {
      const [, probe, name] = /^\/(healthz|readyz)(?:\/(.*?)\/?)?$/.exec(path) ?? [];
      if (!probe) return notFound;
      const checks = probe === 'healthz' ? options.liveness : options.readiness;
      return name ? runOne(checks, name) : runAll(checks, query);
    }),
  );
  const addr = await listen(server, options.address, 'health probes');
  options.log.info({ name: 'health probe', addr }, 'starting server');
  return { close: (signal) => closeServer(server, signal) };
}

/** The checks that an operator declares. Their reasons are shown, and so lose any Secret's value. */
export function operatorChecks(
  { probes = {} }: Operator,
  { flags, state, redactor }: Pick<RuntimeEnv, 'flags' | 'state' | 'redactor'>,
): Pick<ProbeOptions, 'liveness' | 'readiness'> {
  const ctx: Parameters<Probe>[0] = {
    flags,
    state(it) {
      if (isState(it) && it.scope === 'operator') return valueIn(state, it);
      throw new KubeloopError('a probe can read only a state from defineState("operator", ...)');
    },
  };
  const checkOf = (probe: Probe) => async (): Promise<void> => {
    try {
      await probe(ctx);
    } catch (error) {
      throw new KubeloopError(redactor.scrub(messageOf(error)));
    }
  };
  const checksOf = (given: Readonly<Record<string, Probe>> = {}): Checks =>
    Object.fromEntries(Object.entries(given).map(([name, probe]) => [name, checkOf(probe)]));
  return { liveness: checksOf(probes.liveness), readiness: checksOf(probes.readiness) };
}

async function runOne(checks: Checks, segment: string): Promise<TextReply> {
  const name = Object.keys(checks).find((name) => [name, encodeURI(name)].includes(segment));
  if (name === undefined) return notFound;
  const failure = await failureOf(checks[name]!);
  return failure === undefined ? ok : internalError(failure);
}

async function runAll(checks: Checks, query: URLSearchParams): Promise<TextReply> {
  const names = Object.keys(checks).sort();
  if (names.length === 0) return notFound;
  const excluded = query.getAll('exclude').flatMap((list) => list.split(',').map((n) => n.trim()));
  const lines = await Promise.all(
    names.map(async (name) => {
      if (excluded.includes(name)) return `[+]${name} excluded: ok`;
      const failure = await failureOf(checks[name]!);
      return failure === undefined ? `[+]${name} ok` : `[-]${name} failed: ${failure}`;
    }),
  );
  const failed = lines.some((line) => line.startsWith('[-]'));
  if (!failed && !query.has('verbose')) return ok;
  const unknown = excluded.filter((name) => !names.includes(name)).map((n) => JSON.stringify(n));
  if (unknown.length > 0) {
    lines.push(`warn: some health checks cannot be excluded: no matches for ${unknown.join(',')}`);
  }
  lines.push(`healthz check ${failed ? 'failed' : 'passed'}`);
  return { status: failed ? 500 : 200, body: `${lines.join('\n')}\n` };
}

function failureOf(check: HealthCheck): Promise<string | undefined> {
  return within(checkTimeout, undefined, async () => check()).then(
    () => undefined,
    (error: unknown) => printable(messageOf(error)),
  );
}
