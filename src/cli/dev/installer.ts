import { fork, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { CustomResourceDefinition } from '../../api/apiextensions/v1.js';
import { field, type Fields } from '../../objects/json.js';
import { KubeloopError, messageOf } from '../../support/errors.js';
import type { Logger } from '../../support/log.js';
import { applyCrds, backdate } from '../../testing/install-crds.js';
import { applyWebhooks, type Wiring } from '../../testing/webhooks.js';
import { configurationKinds } from '../../webhook/configuration.js';
import type { CleanupRequest } from './webhook-cleaner.js';
import type { OperatorDescription } from './messages.js';
import type { DevCluster } from './dev-cluster.js';
import {
  describeRegistration,
  unregister,
  fieldManager,
  type WebhookRegistration,
} from './webhook-registration.js';

const cleanUpTimeoutMs = 5000;

/** Keeps a cluster's CRDs and webhooks as the running code needs them. */
export class Installer {
  readonly #cluster: DevCluster;
  readonly #log: Logger;
  readonly #registrations = new Map<string, WebhookRegistration>();
  readonly #warned = new Set<string>();
  #cleaner: ChildProcess | undefined;

  constructor(cluster: DevCluster, log: Logger) {
    this.#cluster = cluster;
    this.#log = log;
  }

  /** Changes nothing if the server would refuse a part. */
  async install(description: OperatorDescription, signal: AbortSignal): Promise<void> {
    const { client, isEphemeral } = this.#cluster;
    const wiring = await this.#permitted(description, signal);
    const call = { signal, fieldManager };
    const dryRun = { ...call, dryRun: true };
    for (const crd of wiring.crds)
      await client.apply(CustomResourceDefinition, crd, dryRun).catch(withFix);
    await applyWebhooks(client, wiring, dryRun);

    const wanted = new Map(
      registrationsOf(wiring).map((registration) => [
        describeRegistration(registration),
        registration,
      ]),
    );
    for (const [key, trace] of wanted) this.#registrations.set(key, trace);
    await this.#updateCleaner();
    const crds = await applyCrds(client, wiring.crds, call).catch(withFix);
    if (isEphemeral) for (const crd of crds) await backdate(client, crd, { signal });
    await applyWebhooks(client, wiring, call);
    await this.#unregister(
      (registration) => !wanted.has(describeRegistration(registration)),
      signal,
    );
  }

  /**
   * Removes the admission webhooks while no version runs. Conversion webhooks stay, because without
   * them a write could lose fields.
   */
  suspend(): Promise<void> {
    return this.#unregister(({ type }) => type !== 'conversion');
  }

  /** Takes the webhooks out. The CRDs stay, with their objects. */
  async close(): Promise<void> {
    if (this.#cluster.isEphemeral) return;
    await this.#unregister(() => true);
    if (this.#cleaner?.kill('SIGKILL')) await once(this.#cleaner, 'exit');
    if (this.#registrations.size === 0) return;
    const left = [...this.#registrations.keys()].join(' and ');
    throw new KubeloopError(`the cluster still calls webhooks that have stopped; remove ${left}`);
  }

  /**
   * The wiring without the webhooks that the API server cannot reach, and without conversion
   * webhooks that would replace a deployed operator's.
   */
  async #permitted({ name, wiring }: OperatorDescription, signal: AbortSignal): Promise<Wiring> {
    const { client, isEphemeral, canCallWebhooks } = this.#cluster;
    if (!canCallWebhooks && registrationsOf(wiring).length > 0) {
      this.#warnOnce(
        'the webhooks are not wired, as the API server is on another machine or in a container; if it can reach this machine, say where with --webhook-address HOST:PORT',
      );
    }
    const conversions: Record<string, Fields> = {};
    for (const [crd, conversion] of Object.entries(canCallWebhooks ? wiring.conversions : {})) {
      if (
        isEphemeral ||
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
      configurations: (canCallWebhooks ? wiring.configurations : []).map((configuration) => ({
        ...configuration,
        metadata: { name: `${name}.${fieldManager}` },
      })),
    };
  }

  async #unregister(
    isUnwanted: (registration: WebhookRegistration) => boolean,
    signal = AbortSignal.timeout(cleanUpTimeoutMs),
  ): Promise<void> {
    for (const [key, trace] of this.#registrations) {
      if (!isUnwanted(trace)) continue;
      try {
        await unregister(this.#cluster.client, trace, { signal });
        this.#registrations.delete(key);
      } catch (error) {
        this.#log.warn(`cannot remove ${key}: ${messageOf(error)}`);
      }
    }
    await this.#updateCleaner();
  }

  async #updateCleaner(): Promise<void> {
    const { isEphemeral, connection } = this.#cluster;
    if (isEphemeral || (!this.#cleaner && this.#registrations.size === 0)) return;
    if (!this.#cleaner) {
      const stdio = ['ignore', 'ignore', 'ignore', 'ipc'] as const;
      const options = { detached: true, execArgv: [], stdio: [...stdio] };
      this.#cleaner = fork(new URL('./webhook-cleaner.js', import.meta.url), options);
      await Promise.race([once(this.#cleaner, 'message'), once(this.#cleaner, 'exit')]);
    }
    const request: CleanupRequest = {
      connection,
      registrations: [...this.#registrations.values()],
    };
    await new Promise((resolve) => this.#cleaner!.send(request, resolve));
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

function registrationsOf({ configurations, conversions }: Wiring): WebhookRegistration[] {
  return [
    ...configurations.map(({ kind, metadata }): WebhookRegistration => ({
      type: kind === configurationKinds.mutating.kind ? 'mutating' : 'validating',
      name: metadata!.name!,
    })),
    ...Object.keys(conversions).map((name): WebhookRegistration => ({ type: 'conversion', name })),
  ];
}

function isConvertedByOthers(crd: CustomResourceDefinition | undefined): boolean {
  const path = ['f:spec', 'f:conversion', 'f:webhook', 'f:clientConfig'];
  const isOurs = crd?.metadata.managedFields?.some(
    ({ manager, fieldsV1 }) => manager === fieldManager && path.reduce<unknown>(field, fieldsV1),
  );
  return crd?.spec.conversion?.strategy === 'Webhook' && !isOurs;
}
