// The decisions of `apply-all.ts`. No I/O.
import type { ApplyAllOptions, ApplyOptions } from '../../definition/cluster-context.js';
import { field, isRecord, valueAt } from '../../objects/json.js';
import type { StatusRule } from '../../objects/kstatus/options.js';
import { holdsData, isMarkedKeep } from '../../objects/lifecycle.js';
import { objectsOf, type Manifest } from '../../objects/manifests.js';
import { formatGroupKind, isBuiltInGroup } from '../../objects/resource.js';
import { matchesLabels } from '../../objects/selectors.js';
import type { GroupKind, StringMap } from '../../objects/types.js';
import { KubeloopError } from '../../support/errors.js';
import { withValue } from '../children/initial-fields.js';
import { stageOf, type Stage } from '../children/stages.js';

/** One object to apply. */
export interface Step {
  readonly manifest: Manifest;
  readonly kind: GroupKind;
  readonly stage: Stage;
  /** The objects of earlier stages that must be Current first. */
  readonly needs: readonly Manifest[];
  readonly options: ApplyOptions;
  /** Whether Helm's annotation or `each` keeps it, and not merely a default. */
  readonly isMarked: boolean;
}

/** The steps, in the order of the input. `namespace` is that of objects which name none. */
export function stepsOf(
  manifests: readonly Manifest[],
  namespace: string | undefined,
  options: ApplyAllOptions,
): Step[] {
  const bundle = new Bundle(manifests, namespace);
  return manifests.map((manifest) => {
    const kind = groupKindOf(manifest);
    const stage = stageOf(kind);
    const needs = stage === 'custom' ? bundle.needsOf(kind) : [];
    return {
      manifest: withoutExpiry(manifest, kind),
      kind,
      // Another project's object, such as a Certificate, may be what the workloads need to start.
      stage: stage === 'custom' && needs.length === 0 ? 'workloads' : stage,
      needs,
      ...optionsFor(manifest, kind, options),
    };
  });
}

function refuse(cause: string): never {
  throw new KubeloopError(`ctx.applyAll has applied nothing: ${cause}`);
}

/** The objects that an installation has, and the Helm hooks that it leaves out although a removal would run them. */
export function manifestsIn(documents: unknown): { manifests: Manifest[]; unrun: Manifest[] } {
  if (!Array.isArray(documents)) refuse('it takes a list of objects, as parseObjects gives');
  const all = documents.flatMap((it: unknown, at) =>
    it === null ? [] : objectsOf(it, refuse, `object ${at + 1}`),
  );
  const hookOf = ({ metadata }: Manifest): string => metadata.annotations?.['helm.sh/hook'] ?? '';
  // Another hook is a test, or may uninstall the very thing that is being installed.
  const isInstalled = (it: Manifest): boolean => /^$|install|upgrade/.test(hookOf(it));
  const manifests = all.filter(isInstalled);
  for (const { kind, metadata } of manifests)
    if (!metadata.name) refuse(`a ${kind} has no metadata.name`);
  return { manifests, unrun: all.filter((it) => !isInstalled(it) && /delete/.test(hookOf(it))) };
}

function groupKindOf({ apiVersion, kind }: Manifest): GroupKind {
  return { group: apiVersion.split('/').at(-2) ?? '', kind };
}

/** A Job that expired would be created and run again, for ever. */
function withoutExpiry(manifest: Manifest, kind: GroupKind): Manifest {
  if (formatGroupKind(kind) !== 'Job.batch') return manifest;
  return withValue(manifest, ['spec', 'ttlSecondsAfterFinished'], undefined);
}

function optionsFor(
  manifest: Manifest,
  kind: GroupKind,
  all: ApplyAllOptions,
): Pick<Step, 'options' | 'isMarked'> {
  const { adopt, force, takeOver, recreate } = all;
  const stated = Object.entries(all.each?.(manifest) ?? {});
  const own: ApplyOptions = Object.fromEntries(stated.filter(([, value]) => value !== undefined));
  const chosen = own.onDelete ?? (isMarkedKeep(manifest.metadata) ? 'keep' : undefined);
  const onDelete = chosen ?? all.onDelete ?? (holdsData(kind) ? 'keep' : 'delete');
  const isMarked = chosen === 'keep';
  // A custom object may stand for a database, which its controller would delete with it.
  const isReplaceable = !isMarked && !holdsData(kind) && isBuiltInGroup(kind.group);
  const ofChild = { onDelete, recreate: isReplaceable && recreate, isOrdered: true };
  const options = { adopt, force, takeOver, ...(own.owner !== false && ofChild), ...own };
  return { options, isMarked };
}

/**
 * Keeps the Namespace and the CRD of each marked object too, since deleting either would delete it.
 * `namespaces` has that of each step, as far as it is known before its CRD is installed.
 */
export function withContainersKept(
  steps: readonly Step[],
  namespaces: readonly (string | undefined)[],
): Step[] {
  const crds = new Map(
    steps
      .filter(({ stage }) => stage === 'definitions')
      .map(({ manifest }) => [formatGroupKind(kindDefinedBy(manifest)), manifest]),
  );
  const keptCrds = new Set<Manifest | undefined>();
  const keptNamespaces = new Set<string | undefined>();
  for (const [at, { kind, isMarked }] of steps.entries()) {
    if (!isMarked) continue;
    const crd = crds.get(formatGroupKind(kind));
    keptCrds.add(crd);
    if (valueAt(crd, ['spec', 'scope']) !== 'Cluster') keptNamespaces.add(namespaces[at]);
  }
  return steps.map((step) => {
    const { manifest, stage, options } = step;
    const holdsKept =
      stage === 'namespaces' ? keptNamespaces.has(manifest.metadata.name) : keptCrds.has(manifest);
    return holdsKept ? { ...step, options: { ...options, onDelete: 'keep' } } : step;
  });
}

function kindDefinedBy(crd: Manifest): GroupKind {
  const [group, kind] = [['group'], ['names', 'kind']].map((it) => valueAt(crd, ['spec', ...it]));
  return { group: String(group), kind: String(kind) };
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
