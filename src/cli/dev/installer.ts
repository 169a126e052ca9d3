import { fork, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { CustomResourceDefinition } from '../../api/apiextensions/v1.js';
import { field, type Fields } from '../../objects/json.js';
import { KubeloopError, messageOf } from '../../support/errors.js';
import type { Logger } from '../../support/log.js';
import { applyCrds, backdate } from '../../testing/install-crds.js';
import { applyWebhooks, type Wiring } from '../../testing/webhooks.js';
import { configurationKinds } from '../../webhook/configuration.js';
import type { Chores } from './janitor.js';
import type { Description } from './messages.js';
import type { Stage } from './stage.js';
import { describeTrace, erase, fieldManager, type Trace } from './traces.js';

const cleanUpTime = 5000;

/** Keeps a cluster's CRDs and webhooks as the running code needs them. */
export class Installer {
  readonly #stage: Stage;
  readonly #log: Logger;
  readonly #traces = new Map<string, Trace>();
  readonly #warned = new Set<string>();
  #janitor: ChildProcess | undefined;

  constructor(stage: Stage, log: Logger) {
    this.#stage = stage;
    this.#log = log;
  }

  /** Changes nothing if the server would refuse a part. */
  async install(description: Description, signal: AbortSignal): Promise<void> {
    const { client, isOwn } = this.#stage;
    const wiring = await this.#permitted(description, signal);
    const call = { signal, fieldManager };
    const dryRun = { ...call, dryRun: true };
    for (const crd of wiring.crds)
      await client.apply(CustomResourceDefinition, crd, dryRun).catch(withFix);
    await applyWebhooks(client, wiring, dryRun);

    const wanted = new Map(tracesOf(wiring).map((trace) => [describeTrace(trace), trace]));
    for (const [key, trace] of wanted) this.#traces.set(key, trace);
    await this.#briefJanitor();
    const crds = await applyCrds(client, wiring.crds, call).catch(withFix);
    if (isOwn) for (const crd of crds) await backdate(client, crd, { signal });
    await applyWebhooks(client, wiring, call);
    await this.#erase((trace) => !wanted.has(describeTrace(trace)), signal);
  }

  /** For while nothing runs. Conversion stays: without it, a write could lose fields. */
  suspend(): Promise<void> {
    return this.#erase(({ type }) => type !== 'conversion');
  }

  /** Takes the webhooks out. The CRDs stay, with their objects. */
  async close(): Promise<void> {
    if (this.#stage.isOwn) return;
    await this.#erase(() => true);
    if (this.#janitor?.kill('SIGKILL')) await once(this.#janitor, 'exit');
    if (this.#traces.size === 0) return;
    const left = [...this.#traces.keys()].join(' and ');
    throw new KubeloopError(`the cluster still calls webhooks that have stopped; remove ${left}`);
  }

  /** The wiring, less what would be dead or would displace a deployed operator's. */
  async #permitted({ name, wiring }: Description, signal: AbortSignal): Promise<Wiring> {
    const { client, isOwn, callsBack } = this.#stage;
    if (!callsBack && tracesOf(wiring).length > 0) {
      this.#warnOnce(
        'the webhooks are not wired, as the API server is on another machine or in a container; if it can reach this machine, say where with --webhook-address HOST:PORT',
      );
    }
    const conversions: Record<string, Fields> = {};
    for (const [crd, conversion] of Object.entries(callsBack ? wiring.conversions : {})) {
      if (
        isOwn ||
        !isConvertedByOthers(await client.get(CustomResourceDefinition, crd, { signal }))
      )
        conversions[crd] = conversion;
      else this.#warnOnce(`the CRD ${crd} keeps the conversion webhook that it has`);
    }
    return {
      crds: wiring.crds.map((crd) => ({
        ...crd,
        spec: { ...crd.spec, conversion: conversions[crd.metadata.name] },
      })),
      conversions,
      configurations: (callsBack ? wiring.configurations : []).map((configuration) => ({
        ...configuration,
        metadata: { name: `${name}.${fieldManager}` },
      })),
    };
  }

  async #erase(
    isUnwanted: (trace: Trace) => boolean,
    signal = AbortSignal.timeout(cleanUpTime),
  ): Promise<void> {
    for (const [key, trace] of this.#traces) {
      if (!isUnwanted(trace)) continue;
      try {
        await erase(this.#stage.client, trace, { signal });
        this.#traces.delete(key);
      } catch (error) {
        this.#log.warn(`cannot remove ${key}: ${messageOf(error)}`);
      }
    }
    await this.#briefJanitor();
  }

  async #briefJanitor(): Promise<void> {
    const { isOwn, connection } = this.#stage;
    if (isOwn || (!this.#janitor && this.#traces.size === 0)) return;
    if (!this.#janitor) {
      const stdio = ['ignore', 'ignore', 'ignore', 'ipc'] as const;
      const options = { detached: true, execArgv: [], stdio: [...stdio] };
      this.#janitor = fork(new URL('./janitor.js', import.meta.url), options);
      await Promise.race([once(this.#janitor, 'message'), once(this.#janitor, 'exit')]);
    }
    const chores: Chores = { connection, traces: [...this.#traces.values()] };
    await new Promise((resolve) => this.#janitor!.send(chores, resolve));
  }

  #warnOnce(message: string): void {
    if (!this.#warned.has(message)) this.#log.warn(message);
    this.#warned.add(message);
  }
}

/** Some changes are refused only because of the CRD that an earlier version left. */
function withFix(error: unknown): never {
  const message = messageOf(error);
  if (!/immutable|storedVersions|already in use/.test(message)) throw error;
  throw new KubeloopError(
    `${message}; if the change is meant, delete the earlier CRD, which deletes its objects, and save again`,
    { cause: error },
  );
}

function tracesOf({ configurations, conversions }: Wiring): Trace[] {
  return [
    ...configurations.map(({ kind, metadata }): Trace => ({
      type: kind === configurationKinds.mutating.kind ? 'mutating' : 'validating',
      name: metadata!.name!,
    })),
    ...Object.keys(conversions).map((name): Trace => ({ type: 'conversion', name })),
  ];
}

function isConvertedByOthers(crd: CustomResourceDefinition | undefined): boolean {
  const path = ['f:spec', 'f:conversion', 'f:webhook', 'f:clientConfig'];
  const isOurs = crd?.metadata.managedFields?.some(
    ({ manager, fieldsV1 }) => manager === fieldManager && path.reduce<unknown>(field, fieldsV1),
  );
  return crd?.spec.conversion?.strategy === 'Webhook' && !isOurs;
}
