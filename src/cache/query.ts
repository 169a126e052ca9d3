import { randomUUID } from 'node:crypto';
import {
  fieldText,
  formatFields,
  isIdentityField,
  meetsFields,
  type FieldRequirement,
} from '../objects/field-selectors.js';
import { field } from '../objects/json.js';
import { formatLabels, meetsLabels, type LabelRequirement } from '../objects/selectors.js';
import type { KubernetesObject } from '../objects/types.js';
import { KubeloopError } from '../support/errors.js';
import type { CallbackFailure } from './callback-log.js';
import { transformFailureOf } from './transform.js';

/** Gives the values under which an index holds an object. Indexers with one `id` give the same values. */
export interface Indexer {
  readonly id: string;
  values(this: void, object: KubernetesObject): readonly string[];
  /** Present if `values` can give `undecided`. Says why it last did for this object. */
  failureOf?(this: void, object: KubernetesObject): CallbackFailure | Error | undefined;
}

/**
 * The index value of an object whose real values are unknown, because a user's callback threw. Every
 * query on that index selects such an object, so that the read fails rather than leaves it out.
 */
const undecided = randomUUID();

export interface IndexTerm {
  readonly indexer: Indexer;
  /** An object matches if the index has it under any of these. */
  readonly values: readonly string[];
}

export interface QueryParts {
  readonly namespace?: string;
  readonly labels?: readonly LabelRequirement[];
  readonly fields?: readonly FieldRequirement[];
  readonly terms?: readonly IndexTerm[];
}

export const everything: IndexTerm = { indexer: { id: 'all', values: () => [''] }, values: [''] };

/** A selection of cached objects. Every reader of a list keeps one, so it holds no closures. */
export class Query {
  readonly id: string;
  readonly parts: QueryParts;

  constructor(parts: QueryParts) {
    const { namespace, labels = [], fields = [], terms = [] } = parts;
    const named = terms.map(({ indexer, values }) => [indexer.id, values]);
    this.id = JSON.stringify([namespace, formatLabels(labels), formatFields(fields), named]);
    this.parts = {
      namespace,
      labels: labels.length > 0 ? labels : undefined,
      fields: fields.length > 0 ? fields : undefined,
      terms: terms.length > 0 ? terms : undefined,
    };
  }

  /**
   * The index lookup that finds the candidates for this query, and finds this query for a changed
   * object. It is not kept, since it takes more memory than the rest.
   */
  term(): IndexTerm {
    const { namespace, labels = [], fields = [], terms = [] } = this.parts;
    const term = orUndecided(terms[0] ?? bestTerm(labels, fields) ?? everything);
    return namespace ? within(namespace, term) : term;
  }

  /** Also true of an object that cannot be ruled out, because a callback threw for it. */
  matches(object: KubernetesObject): boolean {
    const { namespace, labels, fields, terms = [] } = this.parts;
    return (
      (!namespace || object.metadata.namespace === namespace) &&
      (!labels || meetsLabels(labels, object.metadata.labels)) &&
      (!fields ||
        meetsFields(
          transformFailureOf(object) ? fields.filter(isIdentityField) : fields,
          object,
        )) &&
      terms.every(({ indexer, values }) =>
        indexer.values(object).some((it) => it === undecided || values.includes(it)),
      )
    );
  }

  /** For an object that matches: the failure that makes it uncertain, if there is one. */
  failureOf(object: KubernetesObject): CallbackFailure | Error | undefined {
    return (this.parts.terms ?? []).reduce<CallbackFailure | Error | undefined>(
      (found, { indexer }) => found ?? indexer.failureOf?.(object),
      transformFailureOf(object),
    );
  }
}

export function createQuery(parts: QueryParts): Query {
  return new Query(parts);
}

export type IndexFunction = (object: KubernetesObject) => readonly string[];

/** By function, so that controllers which use the same one share its index. */
const indexIds = new WeakMap<IndexFunction, string>();
let indexCount = 0;

/** The indexer for one of the `indexes` of a `uses` entry. */
export function userIndexer(name: string, index: IndexFunction): Indexer {
  // It is short, since the id of every query on the index includes it.
  const id = indexIds.get(index) ?? `#${++indexCount}`;
  indexIds.set(index, id);
  const failures = new WeakMap<KubernetesObject, CallbackFailure>();
  return {
    id,
    values(object) {
      if (transformFailureOf(object)) return [undecided];
      try {
        failures.delete(object);
        // An optional field that is not set gives no value.
        const values: unknown[] = [index(object)]
          .flat()
          .filter((it) => it !== undefined && it !== null);
        if (values.every((it) => typeof it === 'string')) return values;
        throw new KubeloopError('it must return an array of strings');
      } catch (cause) {
        failures.set(object, {
          name: `the index "${name}"`,
          callback: index,
          objects: [object],
          cause,
        });
        return [undecided];
      }
    },
    failureOf: (object) => failures.get(object),
  };
}

function orUndecided(term: IndexTerm): IndexTerm {
  return term.indexer.failureOf
    ? { indexer: term.indexer, values: term.values.concat(undecided) }
    : term;
}

// Many objects share each value of these, so any other label narrows more.
const commonLabel = /(^|\/)(managed-by|part-of|component|tier|env|environment)$/;

function bestTerm(
  labels: readonly LabelRequirement[],
  fields: readonly FieldRequirement[],
): IndexTerm | undefined {
  const byField = fields.find(({ equal }) => equal);
  if (byField) {
    return { indexer: fieldIndexer(byField.path), values: [byField.value] };
  }
  const byValue = labels.filter(({ operator }) => operator === 'In');
  const narrowest = byValue.find(({ key }) => !commonLabel.test(key)) ?? byValue[0];
  if (narrowest) return { indexer: labelIndexer(narrowest.key), values: narrowest.values };
  const byKey = labels.find(({ operator }) => !['NotIn', 'DoesNotExist'].includes(operator));
  if (!byKey) return undefined;
  const { id, values } = labelIndexer(byKey.key);
  return { indexer: { id: `has ${id}`, values: (it) => values(it).map(() => '') }, values: [''] };
}

function fieldIndexer(path: string): Indexer {
  const failureOf = isIdentityField({ path }) ? undefined : transformFailureOf;
  const values = (object: KubernetesObject): string[] => [
    failureOf?.(object) ? undecided : fieldText(object, path),
  ];
  return { id: `field ${path}`, values, failureOf };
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

const namespacedIndexers = new WeakMap<Indexer, Indexer>();

function within(namespace: string, { indexer, values }: IndexTerm): IndexTerm {
  if (!namespacedIndexers.has(indexer)) namespacedIndexers.set(indexer, namespaced(indexer));
  return {
    indexer: namespacedIndexers.get(indexer)!,
    values: values.map((value) => `${namespace}/${value}`),
  };
}

function namespaced(indexer: Indexer): Indexer {
  return {
    id: `namespaced ${indexer.id}`,
    values: (object) => indexer.values(object).map((it) => `${object.metadata.namespace}/${it}`),
  };
}
