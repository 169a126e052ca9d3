import { field } from '../objects/json.js';
import {
  fieldText,
  formatFields,
  formatLabels,
  meetsFields,
  meetsLabels,
  type FieldRequirement,
  type LabelRequirement,
} from '../objects/selectors.js';
import type { KubernetesObject } from '../objects/types.js';

/** Files objects under values. Indexers with one `id` give the same values. */
export interface Indexer {
  readonly id: string;
  values(this: void, object: KubernetesObject): readonly string[];
}

export interface IndexTerm {
  readonly indexer: Indexer;
  /** An object has at least one of them. */
  readonly values: readonly string[];
}

export interface QueryParts {
  readonly namespace?: string;
  readonly labels?: readonly LabelRequirement[];
  readonly fields?: readonly FieldRequirement[];
  readonly terms?: readonly IndexTerm[];
}

/** A selection of cached objects. Its term narrows both the objects for a query and the queries for an object. */
export interface Query {
  readonly id: string;
  readonly parts: QueryParts;
  readonly term: IndexTerm;
  matches(this: void, object: KubernetesObject): boolean;
}

export const everything: IndexTerm = { indexer: { id: 'all', values: () => [''] }, values: [''] };

export function createQuery(parts: QueryParts): Query {
  const { namespace, labels = [], fields = [], terms = [] } = parts;
  const term = terms[0] ?? bestTerm(labels, fields) ?? everything;
  const named = terms.map(({ indexer, values }) => [indexer.id, values]);
  return {
    id: JSON.stringify([namespace, formatLabels(labels), formatFields(fields), named]),
    parts,
    term: namespace ? within(namespace, term) : term,
    matches: (object) =>
      (!namespace || object.metadata.namespace === namespace) &&
      meetsLabels(labels, object.metadata.labels) &&
      meetsFields(fields, object) &&
      terms.every(({ indexer, values }) =>
        indexer.values(object).some((it) => values.includes(it)),
      ),
  };
}

// Many objects share each value of these, so any other label narrows more.
const commonLabel = /(^|\/)(managed-by|part-of|component|tier|env|environment)$/;

function bestTerm(
  labels: readonly LabelRequirement[],
  fields: readonly FieldRequirement[],
): IndexTerm | undefined {
  const byField = fields.find(({ equal }) => equal);
  if (byField) {
    const { path, value } = byField;
    const indexer: Indexer = { id: `field ${path}`, values: (object) => [fieldText(object, path)] };
    return { indexer, values: [value] };
  }
  const byValue = labels.filter(({ operator }) => operator === 'In');
  const narrowest = byValue.find(({ key }) => !commonLabel.test(key)) ?? byValue[0];
  if (narrowest) return { indexer: labelIndexer(narrowest.key), values: narrowest.values };
  const byKey = labels.find(({ operator }) => !['NotIn', 'DoesNotExist'].includes(operator));
  if (!byKey) return undefined;
  const { id, values } = labelIndexer(byKey.key);
  return { indexer: { id: `has ${id}`, values: (it) => values(it).map(() => '') }, values: [''] };
}

function labelIndexer(key: string): Indexer {
  return {
    id: `label ${key}`,
    values({ metadata }) {
      const value = field(metadata.labels, key);
      return typeof value === 'string' ? [value] : [];
    },
  };
}

function within(namespace: string, { indexer, values }: IndexTerm): IndexTerm {
  return {
    indexer: {
      id: `namespaced ${indexer.id}`,
      values: (object) => indexer.values(object).map((it) => `${object.metadata.namespace}/${it}`),
    },
    values: values.map((value) => `${namespace}/${value}`),
  };
}
