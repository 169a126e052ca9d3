// From the sources of some targets to the objects that they give for one tenant.
import { ConfigMap, Secret } from '../../../api/core/v1.js';
import {
  HUB,
  KubeloopError,
  TerminalError,
  type BaseContext,
  type Resource,
  type UnknownObject,
} from '../../../index.js';
import { InitTemplate, type CloneSource, type Revision, type Target } from './kinds.js';
import { stepsOf, type Step, type Syncing, type Tenant } from './plan.js';

/** Why a source is not done. With no `error`, it only waits. */
export interface SourceBlocker {
  readonly source: string;
  readonly message: string;
  readonly error?: Error;
}

export interface LoadedSource {
  /** As messages name it, such as `InitTemplate quotas`. */
  readonly label: string;
  readonly targets: readonly Target[];
  readonly steps: readonly Step[];
  readonly blocker?: SourceBlocker;
}

/** A target with the revision of its sources that one tenant is to get. */
export interface Assignment<T extends Target = Target> {
  readonly target: T;
  readonly revision: Revision;
  /** Set if the objects are kept in step, and not only created. */
  readonly synced?: Syncing;
}

/** A failure that only an edit can end. */
export function terminalFailure(message: string): { message: string; error: Error } {
  return { message, error: new TerminalError(message) };
}

export interface CurrentRevision extends Revision {
  /** What it was read from. */
  readonly objects: readonly InitTemplate[];
}

/** The target's sources with the present text of its templates. Tracked. */
export async function currentRevisionOf(
  ctx: BaseContext,
  { spec }: Target,
): Promise<CurrentRevision> {
  const names = new Set(spec.sources.flatMap(({ template }) => template?.name || []));
  const found = await Promise.all(
    [...names].map((name) => ctx.cluster(HUB).get(InitTemplate, name)),
  );
  const objects = found.filter((it) => it !== undefined);
  const templates = Object.fromEntries(objects.map((it) => [it.metadata.name, it.spec.template]));
  return { sources: spec.sources, templates, objects };
}

export function sourceProblemOf({ sources }: Revision): string | undefined {
  const at = sources.findIndex(({ template, clone }) => !template?.name === !clone);
  if (at < 0) return undefined;
  return sources[at]!.clone
    ? `spec.sources[${at}] has both template and clone; make them two sources`
    : `spec.sources[${at}] is empty; set its template.name`;
}

/** Each source once, where it is first named, with the targets that name it. */
export async function loadSources(
  ctx: BaseContext,
  assignments: readonly Assignment[],
  tenant: Tenant,
): Promise<LoadedSource[]> {
  const named = new Map<string, { source: Revision['sources'][number]; by: Set<Assignment> }>();
  for (const assignment of assignments) {
    for (const source of assignment.revision.sources) {
      const { template, clone } = source;
      const label = clone
        ? `clone of ${clone.kind} ${clone.namespace}/${clone.name}`
        : template?.name && `InitTemplate ${template.name}`;
      if (label)
        named.set(label, { source, by: (named.get(label)?.by ?? new Set()).add(assignment) });
    }
  }
  const loading = [...named].map(async ([label, { source, by }]): Promise<LoadedSource> => {
    const targets = [...by].map(({ target }) => target);
    const { revision, synced } = [...by].find((it) => it.synced) ?? [...by][0]!;
    const made = source.clone
      ? await cloneSteps(ctx, label, source.clone, tenant)
      : templateSteps(revision, source.template!.name, tenant);
    if (typeof made === 'string')
      return { label, targets, steps: [], blocker: { source: label, ...terminalFailure(made) } };
    return { label, targets, steps: made.map((step) => ({ ...step, synced })) };
  });
  return Promise.all(loading);
}

/** The objects of one template, or why it gives none. */
export function templateSteps(
  { templates }: Revision,
  name: string,
  tenant: Tenant,
): Step[] | string {
  const label = `InitTemplate ${name}`;
  if (!Object.hasOwn(templates, name)) return `${label} does not exist; create it`;
  try {
    return stepsOf(label, templates[name]!, tenant);
  } catch (error) {
    if (!(error instanceof KubeloopError)) throw error;
    return error.message;
  }
}

/** The copy gets no labels or annotations, which may belong to the original's owner or hold its data. */
async function cloneSteps(
  ctx: BaseContext,
  source: string,
  { kind, namespace, name }: CloneSource,
  tenant: Tenant,
): Promise<Step[] | string> {
  if (namespace === tenant.namespace) return [];
  const resource = (kind === 'Secret' ? Secret : ConfigMap) as Resource as Resource<UnknownObject>;
  const original = await ctx.get(resource, { namespace, name });
  if (!original)
    return `${kind} ${namespace}/${name}, which is to be cloned, does not exist; create it`;
  const { type, data, binaryData } = original;
  if (type === 'kubernetes.io/service-account-token')
    return `Secret ${namespace}/${name} is a token of a ServiceAccount, and cannot be cloned`;
  return [
    {
      source,
      manifest: { apiVersion: 'v1', kind, metadata: { name }, type, data, binaryData },
      kind: { group: '', version: 'v1', kind },
      name,
      namespace: tenant.namespace,
      awaits: undefined,
      isNamedByTenant: false,
      isExclusive: () => false,
    },
  ];
}
