// The decisions of `apply-all.ts`. No I/O.
import type { ApplyAllOptions, ApplyOptions } from '../../definition/cluster-context.js';
import { field, isRecord, valueAt } from '../../objects/json.js';
import type { StatusRule } from '../../objects/kstatus/options.js';
import { holdsData } from '../../objects/lifecycle.js';
import { objectsOf, type Manifest } from '../../objects/manifests.js';
import { matchesLabels } from '../../objects/selectors.js';
import { formatKey, type GroupKind, type StringMap } from '../../objects/types.js';
import { KubeloopError } from '../../support/errors.js';
import { stageOf, type Stage } from '../children/stages.js';

/** One object to apply. */
export interface Step {
  readonly manifest: Manifest;
  readonly kind: GroupKind;
  readonly stage: Stage;
  /** The objects of earlier stages that must be Current first. */
  readonly needs: readonly Manifest[];
  readonly options: ApplyOptions;
}

/** The steps, in the order of the input. `namespace` is that of objects which name none. */
export function stepsOf(
  documents: unknown,
  namespace: string | undefined,
  options: ApplyAllOptions,
): Step[] {
  const manifests = manifestsIn(documents);
  const bundle = new Bundle(manifests, namespace);
  return manifests.map((manifest) => {
    const kind = groupKindOf(manifest);
    const stage = stageOf(kind);
    const needs = stage === 'custom' ? bundle.needsOf(kind) : [];
    return {
      manifest,
      kind,
      // Another project's object, such as a Certificate, may be what the workloads need to start.
      stage: stage === 'custom' && needs.length === 0 ? 'workloads' : stage,
      needs,
      options: optionsFor(manifest, kind, options),
    };
  });
}

function refuse(cause: string): never {
  throw new KubeloopError(`ctx.applyAll has applied nothing: ${cause}`);
}

function manifestsIn(documents: unknown): Manifest[] {
  if (!Array.isArray(documents)) refuse('it takes a list of objects, as parseObjects gives');
  const manifests = documents.flatMap((it: unknown, at) =>
    it === null ? [] : objectsOf(it, refuse, `object ${at + 1}`),
  );
  for (const { kind, metadata } of manifests) {
    if (!metadata.name) refuse(`a ${kind} has no metadata.name`);
    const hook = metadata.annotations?.['helm.sh/hook'];
    // Such a Job may uninstall the very thing that is being installed.
    if (typeof hook === 'string' && !/install|upgrade/.test(hook))
      refuse(
        `${kind} ${formatKey({ name: '', ...metadata })} is a Helm hook for "${hook}", and would run now; leave it out, as helm template --no-hooks does`,
      );
  }
  return manifests;
}

function groupKindOf({ apiVersion, kind }: Manifest): GroupKind {
  return { group: apiVersion.split('/').at(-2) ?? '', kind };
}

function optionsFor(manifest: Manifest, kind: GroupKind, all: ApplyAllOptions): ApplyOptions {
  const { adopt, force, takeOver, recreate } = all;
  const own = all.each?.(manifest);
  const isMarked = manifest.metadata.annotations?.['helm.sh/resource-policy'] === 'keep';
  const onDelete = isMarked ? 'keep' : (all.onDelete ?? (holdsData(kind) ? 'keep' : 'delete'));
  const ofChild = { onDelete, recreate: !holdsData(kind) && recreate, isOrdered: true };
  return { adopt, force, takeOver, ...(own?.owner !== false && ofChild), ...own };
}

function listAt(object: unknown, ...path: string[]): readonly unknown[] {
  const list = valueAt(object, path);
  return Array.isArray(list) ? list : [];
}

/** A webhook cannot be called before the CA that it asks cert-manager or OpenShift for is there. */
export const injectedCa: StatusRule = {
  group: 'admissionregistration.k8s.io',
  kind: '*',
  compute(configuration) {
    const asks = Object.keys(configuration.metadata.annotations ?? {}).some((it) =>
      it.includes('/inject-ca'),
    );
    const lacks = listAt(configuration, 'webhooks').some(
      (it) => !valueAt(it, ['clientConfig', 'caBundle']),
    );
    return asks && lacks
      ? { status: 'InProgress', message: 'its CA has not been injected' }
      : undefined;
  },
};

/** Finds what the objects of a custom kind need among the manifests. */
class Bundle {
  readonly #namespace: string | undefined;
  readonly #byStage = new Map<Stage, Manifest[]>();
  readonly #needs = new Map<string, Manifest[]>();

  constructor(manifests: readonly Manifest[], namespace: string | undefined) {
    this.#namespace = namespace;
    for (const manifest of manifests) {
      const stage = stageOf(groupKindOf(manifest));
      if (!this.#byStage.has(stage)) this.#byStage.set(stage, []);
      this.#byStage.get(stage)!.push(manifest);
    }
  }

  /** Its CRD or APIService, its webhook configurations, and the workloads that serve those. */
  needsOf(kind: GroupKind): Manifest[] {
    const id = `${kind.group}/${kind.kind}`;
    if (!this.#needs.has(id)) this.#needs.set(id, [...new Set(this.#find(kind))]);
    return this.#needs.get(id)!;
  }

  #find({ group, kind }: GroupKind): Manifest[] {
    const isOfGroup = (it: Manifest): boolean => valueAt(it, ['spec', 'group']) === group;
    const crd = this.#in('definitions').find(
      (it) => isOfGroup(it) && valueAt(it, ['spec', 'names', 'kind']) === kind,
    );
    const plural = valueAt(crd, ['spec', 'names', 'plural']);
    const covers = (rule: unknown): boolean =>
      listAt(rule, 'apiGroups').some((it) => it === group || (it === '*' && crd)) &&
      listAt(rule, 'resources').some((it) => !crd || [plural, '*', '*/*'].includes(it));
    const webhooksIn = (configuration: Manifest): unknown[] =>
      listAt(configuration, 'webhooks').filter((it) => listAt(it, 'rules').some(covers));
    const configurations = this.#in('webhooks').filter((it) => webhooksIn(it).length > 0);
    const webhooks = configurations.flatMap(webhooksIn);
    const servers = [...webhooks, valueAt(crd, ['spec', 'conversion', 'webhook'])].flatMap((it) =>
      this.#behind(valueAt(it, ['clientConfig', 'service'])),
    );
    return [
      ...(crd ? [crd] : this.#in('webhooks').filter(isOfGroup)),
      ...servers,
      ...configurations,
    ];
  }

  /** The workloads whose Pods the referenced Service selects. */
  #behind(reference: unknown): Manifest[] {
    const isThere = ({ metadata }: Manifest): boolean =>
      (metadata.namespace || this.#namespace) === field(reference, 'namespace');
    const service = this.#in('settings').find(
      (it) => it.kind === 'Service' && it.metadata.name === field(reference, 'name') && isThere(it),
    );
    const selector = valueAt(service, ['spec', 'selector']);
    if (!isRecord(selector) || Object.keys(selector).length === 0) return [];
    return this.#in('workloads').filter((it) => {
      const pod = it.kind === 'Pod' ? it : valueAt(it, ['spec', 'template']);
      const labels = valueAt(pod, ['metadata', 'labels']) as StringMap | undefined;
      // A chart's Jobs often have its common labels, and serve nothing.
      const serves = it.kind !== 'Job' && isThere(it);
      return serves && matchesLabels({ matchLabels: selector as StringMap }, labels);
    });
  }

  #in(stage: Stage): readonly Manifest[] {
    return this.#byStage.get(stage) ?? [];
  }
}
