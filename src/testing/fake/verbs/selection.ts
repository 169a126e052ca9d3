import { meetsFields, parseFields } from '../../../objects/field-selectors.js';
import { meetsLabels, parseLabels } from '../../../objects/selectors.js';
import { KubeloopError } from '../../../support/errors.js';
import type { Call } from '../kinds/call.js';
import type { Doc } from '../model/document.js';
import { badRequest } from '../model/status.js';

/** The label and field selectors of a list or a watch. */
export interface Selection {
  readonly everything: boolean;
  /** Set if only one name can match. */
  readonly name: string | undefined;
  /** Judges by metadata alone, which is the same in every version. */
  mayMatch(stored: Doc): boolean;
  matches(presented: Doc): boolean;
}

export function parseSelection({ kind }: Call, labelText = '', fieldText = ''): Selection {
  const [labels, fields] = readable(
    () => [parseLabels(labelText), parseFields(fieldText)] as const,
  );
  const known = ['metadata.name', 'metadata.namespace', ...(kind.rules.selectable ?? [])];
  const unknown = fields.find(({ path }) => !known.includes(path));
  if (unknown) throw badRequest(`field label not supported: ${unknown.path}`);
  const meets = (terms: typeof fields, object: Doc): boolean =>
    meetsLabels(labels, object.metadata.labels) && meetsFields(terms, object);
  const ofMetadata = fields.filter(({ path }) => path.startsWith('metadata.'));
  return {
    everything: labels.length + fields.length === 0,
    name: fields.find(({ path, equal }) => equal && path === 'metadata.name')?.value,
    mayMatch: (stored) => meets(ofMetadata, stored),
    matches: (presented) => meets(fields, presented),
  };
}

function readable<T>(parse: () => T): T {
  try {
    return parse();
  } catch (error) {
    throw error instanceof KubeloopError ? badRequest(error.message) : error;
  }
}
