import { jsonEqual } from './json.js';
import { isDnsLabel, isDnsSubdomain } from './names.js';

/** The object from which a claim's volume is filled. Only `dataSourceRef` has a `namespace`. */
export interface DataSourceReference {
  /** `null` counts as absent; `""` does not. */
  readonly apiGroup?: string | null;
  readonly kind: string;
  readonly name: string;
  readonly namespace?: string;
}

/** The two fields of a claim's `spec` that name its source. */
export interface DataSourceFields {
  readonly dataSource?: DataSourceReference;
  readonly dataSourceRef?: DataSourceReference;
}

export interface DataSourceGates {
  /** Default true. */
  readonly AnyVolumeDataSource?: boolean;
  /** Default false. */
  readonly CrossNamespaceVolumeDataSource?: boolean;
}

export interface DataSourceRequest {
  readonly gates?: DataSourceGates;
  readonly spec: DataSourceFields;
  /** For an update: the fields as they are stored. */
  readonly old?: DataSourceFields;
}

export interface DataSourceFault {
  readonly field: string;
  readonly type: 'FieldValueRequired' | 'FieldValueInvalid' | 'FieldValueForbidden';
}

export type DataSourceVerdict =
  | { readonly stored: DataSourceFields; readonly invalid?: undefined }
  | { readonly invalid: readonly DataSourceFault[]; readonly stored?: undefined };

/**
 * What an API server stores for a claim's data source fields, or why it refuses them.
 *
 * @example
 * ```ts
 * import { admitDataSource } from 'kubeloop/populator';
 *
 * const dataSourceRef = { apiGroup: 'kubeloop.dev', kind: 'HttpSource', name: 'site' };
 * const { stored } = admitDataSource({ spec: { dataSourceRef } });
 * console.log(stored?.dataSource); // The server copies dataSourceRef to dataSource.
 * ```
 */
export function admitDataSource(request: DataSourceRequest): DataSourceVerdict {
  const stored = settleDataSource(request);
  const old = request.old && showDataSource(request.old, request.gates);
  const invalid = checkDataSource(stored, old).map(({ field, type }) => ({ field, type }));
  if (old && !jsonEqual(stored, old)) invalid.push({ field: 'spec', type: 'FieldValueForbidden' });
  return invalid.length > 0 ? { invalid } : { stored };
}

/** The fields after the server's silent drops and copies, before validation. */
export function settleDataSource({ gates, spec, old }: DataSourceRequest): DataSourceFields {
  const { AnyVolumeDataSource = true, CrossNamespaceVolumeDataSource = false } = gates ?? {};
  let { dataSource, dataSourceRef } = spec;
  const gated =
    !AnyVolumeDataSource || (!CrossNamespaceVolumeDataSource && dataSourceRef?.namespace);
  if (gated && !old?.dataSourceRef) dataSourceRef = undefined;
  const inUse = old?.dataSource ?? old?.dataSourceRef ?? dataSourceRef;
  if (!inUse && dataSource && !isClassicSource(dataSource)) dataSource = undefined;
  return showDataSource({ dataSource, dataSourceRef }, gates);
}

/** The stored fields as a read shows them: each stands in for the other where it can. */
export function showDataSource(spec: DataSourceFields, gates?: DataSourceGates): DataSourceFields {
  let dataSource = spec.dataSource ? local(spec.dataSource) : undefined;
  let dataSourceRef = spec.dataSourceRef ? local(spec.dataSourceRef) : undefined;
  const namespace = spec.dataSourceRef?.namespace ?? undefined;
  if (gates?.AnyVolumeDataSource ?? true) {
    if (!namespace) dataSource ??= dataSourceRef;
    dataSourceRef ??= dataSource;
  }
  return {
    ...(dataSource && { dataSource }),
    ...(dataSourceRef && {
      dataSourceRef: { ...dataSourceRef, ...(namespace !== undefined && { namespace }) },
    }),
  };
}

/** The faults of settled fields, in the server's order. Immutability is not checked here. */
export function checkDataSource(
  spec: DataSourceFields,
  old?: DataSourceFields,
): (DataSourceFault & { readonly detail: string })[] {
  const faults: (DataSourceFault & { detail: string })[] = [];
  const invalid = (field: string, detail: string): void => {
    faults.push({ field, type: 'FieldValueInvalid', detail });
  };
  // A group that was accepted before groups were checked must not block later updates.
  const hadGroup = (old?.dataSource?.apiGroup ?? old?.dataSourceRef?.apiGroup) !== undefined;
  for (const name of ['dataSource', 'dataSourceRef'] as const) {
    const source = spec[name];
    if (!source) continue;
    const path = `spec.${name}`;
    for (const part of ['name', 'kind'] as const) {
      if (source[part]) continue;
      faults.push({ field: `${path}.${part}`, type: 'FieldValueRequired', detail: '' });
    }
    if (!source.apiGroup && source.kind !== 'PersistentVolumeClaim') {
      invalid(path, 'without an apiGroup, the kind must be PersistentVolumeClaim');
    }
    if (source.apiGroup && !hadGroup && !isDnsSubdomain(source.apiGroup)) {
      invalid(`${path}.apiGroup`, 'must be a lower-case domain');
    }
    if (source.namespace && !isDnsLabel(source.namespace)) {
      invalid(`${path}.namespace`, 'must be the name of a namespace');
    }
  }
  const { dataSource, dataSourceRef } = spec;
  if (dataSource && dataSourceRef?.namespace) {
    invalid('spec', 'dataSource must be absent when dataSourceRef has a namespace');
  } else if (dataSource && dataSourceRef && !jsonEqual(dataSource, local(dataSourceRef))) {
    invalid('spec', 'dataSource and dataSourceRef must name the same object');
  }
  return faults;
}

function local({ apiGroup, kind, name }: DataSourceReference): DataSourceReference {
  return { ...(typeof apiGroup === 'string' && { apiGroup }), kind, name };
}

function isClassicSource({ apiGroup, kind }: DataSourceReference): boolean {
  return kind === 'VolumeSnapshot'
    ? apiGroup === 'snapshot.storage.k8s.io'
    : kind === 'PersistentVolumeClaim' && !apiGroup;
}
