/*
 * `ctx.applyAll`: applies manifests of any kinds in stages (`children/stages.ts`).
 *
 * Guarantees:
 *   - Nothing is written if a manifest is malformed, stated twice, or of a built-in kind that the
 *     server or `uses` lacks.
 *   - A stage begins only when every apply of the one before has succeeded.
 *   - A custom object is held back until its kind is served and what it needs is Current
 *     (`apply-all-plan.ts`). The others go ahead, and the run then ends as waiting.
 *   - The children are linked by labels, also where they could have an owner reference, since the
 *     garbage collector would delete them all at once.
 *   - If it throws, nothing is pruned in its cluster, even if the error is caught.
 *
 * What can go wrong: a webhook whose workload is ready may not answer yet. That apply fails, and the run
 * is retried.
 */
import type { ApplyAllOptions } from '../../definition/cluster-context.js';
import { jsonEqual } from '../../objects/json.js';
import type { Manifest } from '../../objects/manifests.js';
import { isBuiltInGroup, type Resource } from '../../objects/resource.js';
import { formatKey, type KubernetesObject, type ObjectRef } from '../../objects/types.js';
import { KubeloopError } from '../../support/errors.js';
import type { TrackedClient } from '../../tracking/tracked-client.js';
import { isWaiting } from '../../tracking/waiting.js';
import { apply } from '../children/apply.js';
import { referenceTo } from '../children/child-mark.js';
import { warnOnce } from '../children/context.js';
import { applyOrder } from '../children/stages.js';
import {
  injectedCa,
  manifestsIn,
  stepsOf,
  withContainersKept,
  type Step,
} from './apply-all-plan.js';
import { kindOf, ready } from './ready.js';
import type { Reconciliation } from './reconciliation.js';

/** How many objects of a stage are applied at one time. */
const batchSize = 16;

export async function applyAll(
  run: Reconciliation,
  tracked: TrackedClient,
  documents: unknown,
  options: ApplyAllOptions = {},
): Promise<KubernetesObject[]> {
  try {
    return await new Installation(run, tracked, documents, options).apply();
  } catch (error) {
    if (run.hasObject) run.childSet().spare(tracked.options.name);
    throw error;
  }
}

/** One call of `ctx.applyAll`. */
class Installation {
  readonly #run: Reconciliation;
  readonly #tracked: TrackedClient;
  readonly #options: ApplyAllOptions;
  readonly #namespace: string | undefined;
  readonly #steps: readonly Step[];
  readonly #stored = new Map<Manifest, KubernetesObject>();
  /** The steps of one kind share their list of needs, which is judged once. */
  readonly #checks = new Map<Step['needs'], Promise<unknown>>();

  constructor(
    run: Reconciliation,
    tracked: TrackedClient,
    documents: unknown,
    options: ApplyAllOptions,
  ) {
    this.#run = run;
    this.#tracked = tracked;
    this.#options = options;
    this.#namespace = options.namespace ?? tracked.options.namespace;
    const { manifests, unrun } = manifestsIn(documents);
    this.#steps = stepsOf(manifests, this.#namespace, options);
    if (unrun.length === 0) return;
    const names = unrun.map(({ kind, metadata }) => `${kind} ${metadata.name ?? 'with no name'}`);
    const message = `the Helm delete hooks ${names.join(', ')} are left out, and a removal will not run them; do their work in a finalizer's cleanup if it is needed, and take them out of the manifests`;
    warnOnce(run, 'HooksLeftOut', message);
  }

  async apply(): Promise<KubernetesObject[]> {
    const planned = withContainersKept(this.#steps, await this.#check());
    let waiting: unknown;
    for (const stage of applyOrder) {
      const failures: { step: Step; error: unknown }[] = [];
      const steps = planned.filter((it) => it.stage === stage);
      for (let at = 0; at < steps.length; at += batchSize) {
        const batch = steps.slice(at, at + batchSize);
        const results = await Promise.allSettled(batch.map((step) => this.#applyOne(step)));
        for (const [index, it] of results.entries())
          if (it.status === 'rejected') failures.push({ step: batch[index]!, error: it.reason });
      }
      const blocking =
        failures.find(({ error }) => !isWaiting(error)) ??
        failures.find(({ step }) => isBuiltInGroup(step.kind.group));
      if (blocking) throw blocking.error;
      waiting ??= failures[0]?.error;
    }
    if (waiting) throw waiting;
    return this.#steps.map(({ manifest }) => this.#stored.get(manifest)!);
  }

  /** Refuses what is certain to fail halfway. Resolves to the namespace of each step. */
  async #check(): Promise<(string | undefined)[]> {
    const tracked = this.#tracked;
    const seen = new Map<string, Manifest>();
    const kinds = await Promise.all(
      this.#steps.map(async ({ manifest, kind }) =>
        isBuiltInGroup(kind.group) ? kindOf(tracked, manifest) : undefined,
      ),
    );
    return tracked.call(async (cluster) =>
      this.#steps.map(({ manifest, kind: named }, at) => {
        const kind = kinds[at];
        const { metadata } = this.#placed(manifest);
        const key = kind
          ? tracked.keyOf(kind, { metadata } as ObjectRef)
          : { name: '', ...metadata };
        const refusal = (cause: string): Error =>
          new KubeloopError(
            `ctx.applyAll has applied nothing in ${cluster.channel.label}: ${manifest.kind} ${formatKey(key)} ${cause}`,
          );
        if (!kind && isBuiltInGroup(named.group))
          throw refusal(`is of a kind that the server does not have in ${manifest.apiVersion}`);
        const id = referenceTo(named, key);
        if (!jsonEqual(seen.get(id) ?? manifest, manifest))
          throw refusal('is stated twice, with different contents');
        seen.set(id, manifest);
        const need = kind && { kind, namespace: key.namespace, write: true };
        if (need) tracked.options.declaredKinds.resolve(cluster, need);
        return key.namespace;
      }),
    );
  }

  async #applyOne({ manifest, kind: named, needs, options }: Step): Promise<void> {
    const [run, tracked] = [this.#run, this.#tracked];
    if (needs.length > 0) await this.#whenReady(needs);
    const kind = await this.#servedKindOf(manifest, named);
    this.#stored.set(manifest, await apply(run, tracked, kind, this.#placed(manifest), options));
  }

  #whenReady(needs: Step['needs']): Promise<unknown> {
    const { deadline, rules = [] } = this.#options;
    if (!this.#checks.has(needs)) {
      const stored = needs.map((it) => this.#stored.get(it));
      this.#checks.set(
        needs,
        ready(this.#run, this.#tracked, stored, { deadline, rules: [...rules, injectedCa] }),
      );
    }
    return this.#checks.get(needs)!;
  }

  /** A kind that no manifest defines is waited for too, since one of the workloads may install it. */
  async #servedKindOf(manifest: Manifest, { group, kind }: Step['kind']): Promise<Resource> {
    const version = manifest.apiVersion.split('/').at(-1);
    const isServed =
      isBuiltInGroup(group) || (await this.#tracked.reads().kind({ group, version, kind }));
    const found = isServed && (await kindOf(this.#tracked, manifest));
    if (found) return found;
    const wait = {
      until: 'installed',
      cluster: this.#tracked.options.name,
      kind: { group, kind },
      message: `the server does not have it in ${manifest.apiVersion}`,
    } as const;
    throw this.#run.callScope.wait([wait], this.#run.home.name);
  }

  #placed(manifest: Manifest): Manifest {
    const namespace = manifest.metadata.namespace || this.#namespace;
    return { ...manifest, metadata: { ...manifest.metadata, namespace } };
  }
}
