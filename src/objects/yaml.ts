// The only entry to the `yaml` library, which is slow to load: import this module on demand.
import { isCollection, stringify, type Node, type ScalarTag, type YAMLSeq } from 'yaml';
import { KubeloopError } from '../support/errors.js';
import { formatSize } from '../support/size.js';
import { readJsonStream, type Located } from './json-stream.js';
import { nestsDeeperThan, toPlainJson } from './json.js';
import { objectsOf, type Manifest } from './manifests.js';
import { decodeText, lineAt } from './text.js';
import { editDocument } from './yaml-edit.js';
import {
  causes,
  lineEnd,
  maxDepth,
  maxLines,
  maxSize,
  offsetPast,
  type Refuse,
} from './yaml-limits.js';
import { needsQuotes, quote } from './yaml-scalars.js';
import { composeYaml, readYaml } from './yaml-syntax.js';
import type { ScalarListener } from './yaml-values.js';

/**
 * The documents of a YAML or JSON file, without the empty ones, as kubectl reads them.
 * `source` names the file in errors, which never quote its content.
 *
 * @example
 * ```ts
 * import { parseYaml } from 'kubeloop/yaml';
 *
 * parseYaml('enabled: yes\n---\nreplicas: 3'); // [{ enabled: true }, { replicas: 3 }]
 * ```
 */
export function parseYaml(input: string | Uint8Array, source?: string): unknown[];
/** @internal */
export function parseYaml(input: string, source: string, onScalar?: ScalarListener): unknown[];
export function parseYaml(
  input: string | Uint8Array,
  source = 'YAML',
  onScalar?: ScalarListener,
): unknown[] {
  return read(input, source, onScalar).documents.map(({ value }) => value);
}

/**
 * The Kubernetes objects of a YAML or JSON file, with lists replaced by their items.
 *
 * @example
 * ```ts
 * import { readFile } from 'node:fs/promises';
 * import { parseObjects } from 'kubeloop/yaml';
 *
 * for (const { kind, metadata } of parseObjects(await readFile('app.yaml'), 'app.yaml')) {
 *   console.log(kind, metadata.name);
 * }
 * ```
 */
export function parseObjects(input: string | Uint8Array, source?: string): Manifest[];
/** @internal */
export function parseObjects(input: string, source: string, onScalar: ScalarListener): Manifest[];
export function parseObjects(
  input: string | Uint8Array,
  source = 'YAML',
  onScalar?: ScalarListener,
): Manifest[] {
  const { documents, refuse } = read(input, source, onScalar);
  return documents.flatMap(({ value, offset }) =>
    objectsOf(value, (cause) => refuse(offset, cause)),
  );
}

const quotedString: ScalarTag = {
  tag: 'tag:yaml.org,2002:str',
  default: true,
  identify: (value) => typeof value === 'string' && needsQuotes(value),
  resolve: (text) => text,
  stringify: ({ value }) => quote(value as string),
};

/**
 * YAML that kubectl reads back as these documents.
 *
 * @example
 * ```ts
 * import { stringifyYaml } from 'kubeloop/yaml';
 *
 * stringifyYaml([{ answer: 'yes' }]); // 'answer: "yes"\n'
 * ```
 */
export function stringifyYaml(documents: readonly unknown[]): string {
  if (!Array.isArray(documents)) {
    throw new KubeloopError('stringifyYaml takes a list of documents; for one, pass [document]');
  }
  if (documents.some((document) => nestsDeeperThan(maxDepth, document))) {
    throw new KubeloopError(`cannot write YAML: ${causes.depth}, or contain themselves`);
  }
  return toPlainJson(documents)
    .map((document) =>
      stringify(document, {
        customTags: (tags) => [quotedString, ...tags],
        lineWidth: 0,
        doubleQuotedAsJSON: true,
      }),
    )
    .join('---\n');
}

/**
 * The text of one document after `edit`, with its comments and the spelling of its scalars.
 * `edit` gets mappings and lists that it may change in place, with a symbol for each scalar in them.
 * It returns the document. Aliases are expanded, and `source` names the text in errors.
 *
 * @example
 * ```ts
 * import { editYaml } from 'kubeloop/yaml';
 *
 * editYaml('version: 1.10', 'app.yaml', (it) => Object.assign(it as object, { port: 80 }));
 * // 'version: 1.10\nport: 80\n'
 * ```
 */
export function editYaml(input: string, source: string, edit: (value: unknown) => unknown): string {
  const { documents, text, refuse } = read(input, source, undefined);
  if (documents.length > 1) throw new KubeloopError(`${source} holds more than one document`);
  const document = composeYaml(text, refuse).find(({ contents }) => isCollection(contents));
  if (!document) return stringifyYaml([edit(documents[0]?.value ?? {})]);
  return editDocument(document, edit, (value) => {
    const [list] = composeYaml(stringifyYaml([[value]]), refuse);
    return (list!.contents as YAMLSeq<Node>).items[0]!;
  });
}

function read(
  input: string | Uint8Array,
  source: string,
  onScalar: ScalarListener | undefined,
): { documents: Located[]; text: string; refuse: Refuse } {
  if (input.length > maxSize) {
    throw new KubeloopError(`${source} is larger than ${formatSize(maxSize)}; split it`);
  }
  const given = typeof input === 'string' ? input : decodeText(input, source);
  if (offsetPast(maxLines, lineEnd, given) !== undefined) {
    throw new KubeloopError(`${source} has more than ${maxLines} lines; split it`);
  }
  const text = given
    // Files joined with `cat` keep their byte order marks.
    .replace(/(?<![^\r\n])\ufeff/g, '')
    .replace(/\r\n?/g, '\n');
  const refuse: Refuse = (offset, cause) => {
    throw new KubeloopError(`${source}, line ${lineAt(text, offset)}: ${cause}`);
  };
  const json = readJsonStream(text, refuse);
  if (text.slice(json.end).trim() === '') return { documents: json.documents, text, refuse };
  // One JSON object may be the start of YAML; two can only be a stream.
  if (json.documents.length > 1) {
    refuse(json.end + text.slice(json.end).search(/\S/), 'what starts here is not a JSON object');
  }
  return { documents: readYaml(text, refuse, onScalar), text, refuse };
}
