import type { UseEntry } from '../definition/entries.js';
import { jsonEqual, toPlainJson, type Fields } from '../objects/json.js';
import type { Manifest } from '../objects/manifests.js';
import {
  formatGroupKind,
  formatPlural,
  hasSchema,
  isResource,
  sameKind,
  type Resource,
} from '../objects/resource.js';
import type { ObjectMeta, StringMap } from '../objects/types.js';
import { providersOf, type Operator } from '../runtime/operator.js';
import { withStandardConditions } from '../schema/standard-conditions.js';
import { KubeloopError } from '../support/errors.js';
import { conversionOf, type WebhookAddress } from '../webhook/configuration.js';
import { webhooksOf } from '../webhook/registry.js';
import { objectSchema } from '../schema/object.js';

export interface CrdManifest extends Manifest {
  readonly metadata: ObjectMeta & { readonly name: string };
  readonly spec: Fields;
}

/**
 * The kinds whose CRDs an operator brings. One that it merely uses counts only if it has a schema:
 * without one it stands for someone else's CRD, which ours would overwrite.
 */
export function resourcesOf(operator: Operator): Resource[] {
  const { controllers, webhooks = [], resources = [] } = operator;
  const kindsOf = (entries: 'dynamic' | readonly (Resource | Pick<UseEntry, 'kind'>)[] = []) =>
    (entries === 'dynamic' ? [] : entries)
      .map((entry) => (isResource(entry) ? entry : entry.kind))
      .filter(isResource);
  const owned = [
    ...kindsOf(controllers.map((controller) => controller.for)),
    ...resources,
    ...webhooks.flatMap(({ type, kinds }) => (type === 'conversion' ? kinds : [])),
  ];
  const used = [
    ...controllers.flatMap(({ uses, watches }) => [...kindsOf(uses), ...kindsOf(watches)]),
    ...providersOf(operator).flatMap(({ uses }) => kindsOf(uses)),
    ...webhooks.flatMap(({ kinds }) => kinds),
  ];
  const standard = kindsOf(controllers.filter(({ conditions }) => conditions).map((it) => it.for));
  return [...new Set([...owned.filter(({ crd }) => crd), ...used.filter(hasSchema)])].map((kind) =>
    standard.some((it) => sameKind(it, kind)) ? withStandardConditions(kind) : kind,
  );
}

/** The CRDs that an operator brings, calling its conversion webhooks at an address. */
export function operatorCrds(operator: Operator, address: WebhookAddress): CrdManifest[] {
  const { conversion } = webhooksOf(operator);
  return crdsOf(resourcesOf(operator)).map((crd) => {
    const webhook = conversion.find(({ hub }) => formatPlural(hub) === crd.metadata.name);
    if (!webhook) return crd;
    for (const { name } of crd.spec.versions as { name: string }[]) {
      if (webhook.kinds.some(({ version }) => version === name)) continue;
      throw new KubeloopError(
        `CRD of ${formatGroupKind(webhook.hub)}: its conversion webhook lacks ${name}; add it to spokes`,
      );
    }
    const spec = { ...crd.spec, conversion: conversionOf(operator.name, webhook.path, address) };
    return toPlainJson({ ...crd, spec });
  });
}

/** The CustomResourceDefinitions of these kinds, one for all the versions of each. */
export function crdsOf(resources: readonly Resource[]): CrdManifest[] {
  const byKind = new Map<string, Resource[]>();
  for (const resource of new Set(resources)) {
    const name = formatGroupKind(resource);
    byKind.set(name, [...(byKind.get(name) ?? []), resource]);
  }
  return [...byKind].map(([name, versions]) => {
    try {
      return toPlainJson(crdOf(versions));
    } catch (error) {
      if (!(error instanceof KubeloopError)) throw error;
      throw new KubeloopError(`CRD of ${name}: ${error.message}`, { cause: error });
    }
  });
}

function crdOf(resources: readonly Resource[]): CrdManifest {
  const first = resources[0]!;
  const { group, kind, plural, scope } = first;
  const options = resources.map(({ crd }) => crd ?? {});
  const annotations = Object.assign({}, ...options.map((crd) => crd.annotations)) as StringMap;
  checkKind(resources, annotations);
  const all = (name: 'shortNames' | 'categories'): string[] | undefined => {
    const values = new Set(options.flatMap((crd) => crd[name] ?? []));
    return values.size > 0 ? [...values] : undefined;
  };
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: {
      name: formatPlural(first),
      ...(Object.keys(annotations).length > 0 && { annotations }),
    },
    spec: {
      group,
      names: {
        kind,
        listKind: `${kind}List`,
        plural,
        singular: options.find((crd) => crd.singular)?.singular ?? kind.toLowerCase(),
        shortNames: all('shortNames'),
        categories: all('categories'),
      },
      scope,
      versions: versionsOf(resources),
    },
  };
}

const approval = 'api-approved.kubernetes.io';

function checkKind(resources: readonly Resource[], annotations: StringMap): void {
  const { group } = resources[0]!;
  if (resources.some(({ crd }) => !crd)) {
    throw new KubeloopError('the kind is built in, external or discovered, so its CRD is not ours');
  }
  if (!group.includes('.')) throw new KubeloopError('the group needs a dot, as in example.com');
  if (/(^|\.)(k8s|kubernetes)\.io$/.test(group) && !annotations[approval]) {
    throw new KubeloopError(`this group is reserved; add annotations: {'${approval}': ...}`);
  }
  for (const name of ['plural', 'scope'] as const) {
    const values = new Set(resources.map((resource) => resource[name]));
    if (values.size > 1) {
      throw new KubeloopError(`its versions differ in ${name}: ${[...values].join(' and ')}`);
    }
  }
}

function versionsOf(resources: readonly Resource[]): Fields[] {
  const single = new Set(resources.map(({ version }) => version)).size === 1;
  const versions = new Map<string, Fields>();
  for (const resource of resources) {
    const version = versionOf(resource, single);
    if (!jsonEqual(versions.get(resource.version) ?? version, version)) {
      throw new KubeloopError(
        `two descriptors differ on ${resource.version}; share one, or mark the other external: true`,
      );
    }
    versions.set(resource.version, version);
  }
  if ([...versions.values()].filter(({ storage }) => storage).length !== 1) {
    const names = [...versions.keys()].join(', ');
    throw new KubeloopError(`exactly one of its versions (${names}) must have storage: true`);
  }
  return [...versions.values()];
}

function versionOf(resource: Resource, single: boolean): Fields {
  const { version, subresources = [], crd = {} } = resource;
  const { deprecated, scale } = crd;
  let openAPIV3Schema;
  try {
    openAPIV3Schema = objectSchema(resource);
  } catch (error) {
    if (!(error instanceof KubeloopError)) throw error;
    throw new KubeloopError(`${version}: ${error.message}`);
  }
  return {
    name: version,
    served: crd.served ?? true,
    storage: crd.storage ?? single,
    deprecated: deprecated ? true : undefined,
    deprecationWarning: typeof deprecated === 'string' ? deprecated : undefined,
    additionalPrinterColumns: crd.printerColumns,
    selectableFields: crd.selectableFields?.map((jsonPath) => ({ jsonPath })),
    subresources:
      subresources.length > 0
        ? { status: subresources.includes('status') ? {} : undefined, scale }
        : undefined,
    schema: { openAPIV3Schema },
  };
}
