import { Secret } from '../../api/core/v1.js';
import { isConflict, isForbidden } from '../../client/errors.js';
import type { Resource } from '../../objects/resource.js';
import { formatKey, type KubernetesObject, type ObjectKey } from '../../objects/types.js';
import type { Operator, WebhookHost } from '../../runtime/operator.js';
import { pause, AbortScope } from '../../support/abort.js';
import { createAuthority, issueCertificate } from '../../support/certificates.js';
import { backoff } from '../../support/clock.js';
import { KubeloopError, messageOf } from '../../support/errors.js';
import type { TlsServer } from '../../support/serving-certificate.js';
import { webhookNames } from '../names.js';
import { injectionPatch, targetsOf, type Target } from './injection.js';
import { checkConversionFollows, findRenamed, type Renamed } from './renaming.js';
import {
  bundleOf,
  covers,
  hostsOf,
  nextStep,
  validityOf,
  type Identity,
  type Rotation,
  type Step,
} from './rotation.js';
import { openSecret, rotationOf, writeRotation } from './secret.js';

const lifetime = 365 * 24 * 3_600_000;
/** Watches bring changes at once; this is for when they do not. */
const recheckInterval = 60_000;
const reconcileTimeoutMs = 30_000;

/**
 * Keeps the webhook server's certificate in a Secret, and its CA in the `caBundle` of the objects
 * that call the server. Every replica runs this. Each write has a precondition, so they need no
 * leader. The rules are in rotation.ts.
 */
export class SelfIssuedCertificate {
  readonly #host: WebhookHost;
  readonly #server: TlsServer;
  readonly #operator: string;
  readonly #secret: ObjectKey;
  /** As the manifests name it. */
  readonly #service: Required<ObjectKey>;
  readonly #fieldManager: string;
  #hosts: readonly string[];
  /** `undefined` until the server has said who the operator is. */
  #installation: { readonly renamed: Renamed | undefined } | undefined;
  readonly #targets: readonly Target[];
  readonly #life = new AbortScope();
  readonly #tasks: Promise<void>[];
  readonly #watched = new Set<string>();
  readonly #unregistered = new Set<Target>();
  #wake = new AbortScope();
  #served?: Identity;
  /** The bundle that every target was last seen to hold. */
  #trusted: { readonly bundle: string; readonly since: number } | undefined;
  /**
   * Why this replica is not ready yet. It is cleared for good once the webhooks can be called,
   * since a later outage of the API server does not stop them from answering.
   */
  #waitingFor: string | undefined = 'the API server has not answered yet';

  constructor(operator: Operator, host: WebhookHost, server: TlsServer) {
    const { namespace = host.namespace, hosts = [] } = host.options;
    const { service, secret } = webhookNames(operator.name);
    this.#host = host;
    this.#server = server;
    this.#operator = operator.name;
    this.#service = { namespace, name: service };
    this.#secret = { namespace, name: secret };
    this.#fieldManager = `${operator.name}/webhook-certificate`;
    this.#hosts = [`${service}.${namespace}.svc`, ...hosts.map((name) => name.toLowerCase())];
    this.#targets = targetsOf(operator);
    this.#tasks = [this.#run(), this.#watch(Secret, this.#secret)];
  }

  problem(): string | undefined {
    const expired = this.#served && Date.now() >= validityOf(this.#served).to;
    const cause = this.#waitingFor ?? (expired ? 'it has expired' : undefined);
    return (
      cause && `the webhook certificate (Secret ${formatKey(this.#secret)}) is not ready: ${cause}`
    );
  }

  async close(): Promise<void> {
    this.#life.abort();
    await Promise.all(this.#tasks);
  }

  async #run(): Promise<void> {
    const { signal } = this.#life;
    let failures = 0;
    let reported: string | undefined;
    while (!signal.aborted) {
      this.#wake = new AbortScope(signal);
      const pass = new AbortScope(signal).abortAfter(
        reconcileTimeoutMs,
        () => new KubeloopError('the API server did not answer in time'),
      );
      let delay: number;
      try {
        delay = Math.min(await this.#reconcile(pass.signal), recheckInterval);
        [failures, reported] = [0, undefined];
      } catch (failure) {
        delay = backoff(++failures, 100, 5000);
        const error = messageOf(failure);
        // A conflict means that another replica took the step.
        if (!signal.aborted && !isConflict(failure) && error !== reported) {
          this.#host.log.error({ error }, 'Cannot maintain the webhook certificate');
          this.#waitingFor &&= error;
          reported = error;
        }
      }
      pass.release();
      await pause(delay, this.#wake.signal);
      this.#wake.release();
    }
  }

  /** Takes one step at most. Gives the milliseconds until the next is due. */
  async #reconcile(signal: AbortSignal): Promise<number> {
    const { client } = this.#host;
    const options = { signal, fieldManager: this.#fieldManager };
    if (!this.#installation) await this.#findNames(signal);
    // The targets are read before the Secret. If a patch then passes its precondition, no other
    // replica has written a newer bundle in between.
    const reads = await Promise.allSettled(
      this.#targets.map((target) => this.#read(target, signal)),
    );
    const secret = await openSecret(client, this.#secret, options);
    const rotation = rotationOf(secret);
    if (rotation.current) this.#serve(rotation.current);
    const injections = await Promise.allSettled(
      reads.map(async (read, at) => {
        if (read.status === 'rejected') throw read.reason;
        if (rotation.current) await this.#inject(this.#targets[at]!, read.value, rotation, options);
      }),
    );
    const failed = injections.find((injection) => injection.status === 'rejected');
    const [now, bundle] = [Date.now(), bundleOf(rotation)];
    if (failed) this.#trusted = undefined;
    else if (this.#trusted?.bundle !== bundle) this.#trusted = { bundle, since: now };
    const step = nextStep(rotation, {
      now,
      hosts: this.#hosts,
      trustedSince: this.#trusted?.since,
    });
    if (step.action !== 'wait') {
      await writeRotation(client, secret, await this.#applyStep(step, rotation), options);
      return 0;
    }
    if (failed) throw failed.reason;
    if (covers(rotation.current!, this.#hosts)) this.#waitingFor = undefined;
    else this.#waitingFor &&= `it is being replaced by one for ${this.#hosts.join(', ')}`;
    return step.until - Date.now();
  }

  async #findNames(signal: AbortSignal): Promise<void> {
    const renamed = await findRenamed(this.#operator, this.#host.client, { signal });
    this.#installation = { renamed };
    if (renamed)
      this.#hosts = [...this.#hosts, `${renamed.service}.${this.#service.namespace}.svc`];
  }

  /** An account may have a longer name for other reasons than a renaming, so the original name is tried too. */
  async #read(
    { kind, name, converts }: Target,
    signal: AbortSignal,
  ): Promise<KubernetesObject | undefined> {
    const { client } = this.#host;
    const { renamed } = this.#installation!;
    const get = async (name: string): Promise<KubernetesObject | undefined> => {
      const object = await client.get(kind, name, { signal });
      const id = `${kind.kind} ${name}`;
      if (!this.#watched.has(id)) this.#tasks.push(this.#watch(kind, { name }));
      this.#watched.add(id);
      return object;
    };
    if (!renamed) return get(name);
    if (converts) {
      const crd = await get(name);
      if (crd) await checkConversionFollows(crd, this.#service, renamed, { client, signal });
      return crd;
    }
    let refusal: unknown;
    for (const each of [renamed.configuration, name]) {
      try {
        const object = await get(each);
        if (object) return object;
      } catch (error) {
        if (!isForbidden(error)) throw error;
        refusal ??= error;
      }
    }
    if (refusal) throw refusal;
    return undefined;
  }

  async #applyStep(step: Exclude<Step, { action: 'wait' }>, rotation: Rotation): Promise<Rotation> {
    const { current, next } = rotation;
    const changed = Date.now();
    switch (step.action) {
      case 'issue': {
        const fresh = await this.#issue(rotation);
        // The Secret was deleted or damaged, but the replicas still serve what it held.
        const serving = this.#served && changed < validityOf(this.#served).to;
        return serving
          ? { current: this.#served, next: fresh, changed }
          : { current: fresh, changed };
      }
      case 'prepare':
        return { ...rotation, next: await this.#issue(rotation), changed };
      case 'switch':
        return { current: next, previous: current?.authority, changed };
      case 'retire':
        return { current, changed };
    }
  }

  /** The authority's key is dropped after this one use, so nothing else can be signed with it. */
  async #issue({ current, next }: Rotation): Promise<Identity> {
    // Replicas that want different names would otherwise replace each other's certificate for ever.
    const earlier = [current, next].flatMap((identity) => (identity ? hostsOf(identity) : []));
    const hosts = [...new Set([...this.#hosts, ...earlier])];
    const authority = await createAuthority({ commonName: 'kubeloop webhook authority', lifetime });
    const options = { commonName: 'kubeloop webhook', hosts, usage: 'server', lifetime } as const;
    const pair = await issueCertificate(authority, options);
    const identity = { ...pair, authority: authority.certificate };
    // A certificate that lacks a host would be replaced at once, again and again.
    if (covers(identity, this.#hosts)) return identity;
    throw new KubeloopError(`no certificate can be issued for ${this.#hosts.join(', ')}`);
  }

  #serve(identity: Identity): void {
    if (identity.certificate === this.#served?.certificate) return;
    this.#server.setSecureContext({ cert: identity.certificate, key: identity.key });
    this.#served = identity;
    const expires = new Date(validityOf(identity).to).toISOString();
    this.#host.log.info(
      { secret: formatKey(this.#secret), expires },
      'Updated current TLS certificate',
    );
  }

  async #inject(
    target: Target,
    object: KubernetesObject | undefined,
    rotation: Rotation,
    options: { signal: AbortSignal; fieldManager: string },
  ): Promise<void> {
    const { client, log } = this.#host;
    const patch = object && injectionPatch(object, this.#hosts, bundleOf(rotation));
    if (!object || !patch) return this.#reportUnregistered(target, object);
    this.#unregistered.delete(target);
    if (patch.length === 0) return;
    const { name } = object.metadata;
    await client.patch(target.kind, name, patch, options);
    log.info({ kind: target.kind.kind, name }, 'Updated caBundle');
  }

  #reportUnregistered(target: Target, object: KubernetesObject | undefined): void {
    if (this.#unregistered.has(target)) return;
    this.#unregistered.add(target);
    const state = object ? `does not call ${this.#hosts.join(' or ')}` : 'does not exist';
    const error = `${target.kind.kind} ${object?.metadata.name ?? target.name} ${state}; apply the output of kubeloop manifests`;
    if (!target.converts) return this.#host.log.warn({ error }, 'Webhooks are not registered');
    const { group, version, kind } = target.converts;
    this.#host.log.warn({ group, version, kind, error }, 'Conversion is not enabled');
  }

  /**
   * Triggers a reconcile when the object changes. Failures are left for that reconcile to report.
   */
  async #watch(kind: Resource, { namespace, name }: ObjectKey): Promise<void> {
    const { signal } = this.#life;
    const options = { namespace, fields: { 'metadata.name': name }, metadataOnly: true, signal };
    for (let failures = 0; !signal.aborted; await pause(backoff(++failures, 500, 30_000), signal)) {
      try {
        for await (const { type } of this.#host.client.watch(kind, {
          ...options,
          resourceVersion: '0',
        })) {
          failures = 0;
          if (type !== 'BOOKMARK') this.#wake.abort();
        }
      } catch (error) {
        this.#host.log.debug({ error: messageOf(error) }, 'Cannot watch for certificate changes');
      }
    }
  }
}
