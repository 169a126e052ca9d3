// The only module that imports `yaml`, which is slow to load: import this one on demand.
// The library reads the syntax; what scalars, merges and aliases mean is decided here.
import {
  Composer,
  isAlias,
  isScalar,
  isSeq,
  Lexer,
  Parser,
  stringify,
  type CST,
  type ErrorCode,
  type ParsedNode,
  type Scalar,
  type ScalarTag,
  type YAMLMap,
} from 'yaml';
import { KubeloopError } from '../support/errors.js';
import { formatSize } from '../support/size.js';
import { readJsonStream, type Located } from './json-stream.js';
import { isRecord, setField, toPlainJson } from './json.js';
import { objectsOf, type Manifest } from './manifests.js';
import { decodeText, lineAt } from './text.js';
import {
  needsQuotes,
  quote,
  readPlain,
  toFieldName,
  toJsonValue,
  type ScalarValue,
} from './yaml-scalars.js';

const maxSize = 32 * 1024 * 1024;
const maxDepth = 200;
const maxTokens = 2_000_000;
const maxAliasedValues = 250_000;
const tooDeep = `values nest more than ${maxDepth} levels deep`;

type Refuse = (offset: number, cause: string) => never;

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
export function parseYaml(input: string | Uint8Array, source = 'YAML'): unknown[] {
  return read(input, source).documents.map(({ value }) => value);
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
export function parseObjects(input: string | Uint8Array, source = 'YAML'): Manifest[] {
  const { documents, refuse } = read(input, source);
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

function read(
  input: string | Uint8Array,
  source: string,
): { documents: Located[]; refuse: Refuse } {
  if (input.length > maxSize) {
    throw new KubeloopError(`${source} is larger than ${formatSize(maxSize)}; split it`);
  }
  const text = (typeof input === 'string' ? input : decodeText(input, source))
    // Files joined with `cat` keep their byte order marks.
    .replace(/(?<![^\r\n])\ufeff/g, '')
    .replace(/\r\n?/g, '\n');
  const refuse: Refuse = (offset, cause) => {
    throw new KubeloopError(`${source}, line ${lineAt(text, offset)}: ${cause}`);
  };
  const json = readJsonStream(text, maxDepth);
  if (text.slice(json.end).trim() === '') return { documents: json.documents, refuse };
  // One JSON object may be the start of YAML; two can only be a stream.
  if (json.documents.length > 1) {
    refuse(json.end + text.slice(json.end).search(/\S/), 'what starts here is not a JSON object');
  }
  return { documents: readYaml(text, refuse), refuse };
}

// The library's own messages quote the file, which may hold secrets.
const syntaxFaults: Partial<Record<ErrorCode, string>> = {
  BAD_DQ_ESCAPE: 'a backslash escape is unknown; use single quotes or double the backslash',
  BAD_INDENT: 'the indentation is wrong, or a bracket is not closed',
  BAD_SCALAR_START: 'a value starts with a reserved character; put it in quotes',
  BLOCK_AS_IMPLICIT_KEY: 'the indentation is wrong, or a value with ": " needs quotes',
  BLOCK_IN_FLOW: 'a bracket is not closed, or a comma is missing',
  KEY_OVER_1024_CHARS: 'a key is longer than 1024 characters',
  MISSING_CHAR: 'a quote, bracket, colon, comma, dash or space is missing',
  MULTILINE_IMPLICIT_KEY: 'a colon is missing, or the indentation is wrong',
  TAB_AS_INDENT: 'it is indented with a tab; use spaces',
};

/** The fix for something that copying from a web page left in the text, if there is one. */
function pastingFault(text: string, offset: number): string | undefined {
  const [line = ''] = text.slice(text.lastIndexOf('\n', offset) + 1).split('\n', 1);
  // The parser may fail only some lines after the opening fence.
  if (/^```/m.test(text.slice(0, offset + 3))) return 'remove the Markdown fence';
  return line.includes('\u00a0') ? 'replace its non-breaking spaces with plain ones' : undefined;
}

function readYaml(text: string, refuse: Refuse): Located[] {
  // kubectl takes U+0085, U+2028 and U+2029 for line breaks, and YAML 1.2 for text.
  const control = text.search(/(?![\n\t])[\p{Cc}\u2028\u2029]/u);
  if (control >= 0) {
    refuse(
      control,
      'it holds a control character or line separator; remove it, or escape it in double quotes',
    );
  }
  const composer = firstErrorComposer();
  const reader = new ValueReader(refuse);
  const documents: Located[] = [];
  for (const { errors, contents } of composer.compose(tokensOf(text, refuse), true, text.length)) {
    for (const { pos, code } of errors) {
      refuse(
        pos[0],
        `not valid YAML: ${pastingFault(text, pos[0]) ?? syntaxFaults[code] ?? 'unexpected text'}`,
      );
    }
    const value = reader.document(contents);
    if (value !== null) documents.push({ value, offset: contents!.range[0] });
  }
  return documents;
}

/** The syntax tree, refused before it exhausts the stack or the heap. */
function* tokensOf(text: string, refuse: Refuse): Generator<CST.Token> {
  const parser = new Parser();
  let count = 0;
  for (const lexeme of lenientLexer().lex(text)) {
    if (++count > maxTokens) {
      refuse(
        parser.offset,
        `one document has more than ${maxTokens} tokens; split it, or use JSON`,
      );
    }
    for (const token of parser.next(lexeme)) {
      if (token.type === 'error') {
        refuse(
          token.offset,
          `not valid YAML: ${pastingFault(text, token.offset) ?? 'unexpected text'}`,
        );
      }
      if (token.type === 'document') count = 0;
      yield token;
    }
    // Beside the open collections, the stack holds the document and the current scalar.
    if (parser.stack.length > maxDepth + 2) refuse(parser.offset, tooDeep);
  }
  yield* parser.end();
}

/**
 * kubectl ignores indentation inside quotes and brackets, and published manifests rely on it.
 * The library has no option for that, so two of its private steps are told to expect none.
 */
function lenientLexer(): Lexer {
  const steps = ['parseQuotedScalar', 'parseFlowCollection'] as const;
  const lexer = new Lexer();
  const inside = lexer as unknown as { indentNext: number } & Record<
    (typeof steps)[number],
    () => Generator<string, unknown>
  >;
  for (const name of steps) {
    const step = inside[name];
    inside[name] = function* () {
      const expected = inside.indentNext;
      inside.indentNext = 0;
      const next = yield* step.call(inside);
      inside.indentNext = expected;
      return next;
    };
  }
  return lexer;
}

/** Records only the first fault, as each costs a stack trace and a bad file may have millions. */
function firstErrorComposer(): Composer {
  const composer = new Composer({ schema: 'failsafe', uniqueKeys: false, resolveKnownTags: false });
  const inside = composer as unknown as {
    onError: (at: unknown, code: ErrorCode, message: string, warning?: boolean) => void;
  };
  const record = inside.onError;
  let failed = false;
  inside.onError = (at, code, message, warning) => {
    // kubectl needs no space before a comment that follows a quote or a bracket.
    if (failed || warning || message.startsWith('Comments must be separated')) return;
    failed = true;
    record(at, code, message);
  };
  return composer;
}

const standardTag = 'tag:yaml.org,2002:';
const typesOfTags = new Map([
  ['int', ['bigint']],
  ['float', ['bigint', 'number']],
  ['bool', ['boolean']],
  ['null', ['object']],
]);

/** Turns the nodes of one file into JSON values. Each alias gives a copy of its own. */
class ValueReader {
  readonly #refuse: Refuse;
  readonly #anchors = new Map<string, ParsedNode>();
  readonly #targets = new Map<ParsedNode, ParsedNode>();
  #copying = false;
  #copiedValues = 0;
  #copiedText = 0;

  constructor(refuse: Refuse) {
    this.#refuse = refuse;
  }

  document(root: ParsedNode | null): unknown {
    this.#anchors.clear();
    this.#targets.clear();
    return this.#value(root, 0);
  }

  #value(node: ParsedNode | null, depth: number): unknown {
    if (!node) return null;
    if (isAlias(node)) {
      const target = this.#targetOf(node, node.source);
      const wasCopying = this.#copying;
      this.#copying = true;
      const copy = this.#value(target, depth);
      this.#copying = wasCopying;
      return copy;
    }
    this.#visit(node);
    if (isScalar(node)) {
      const value = toJsonValue(this.#scalar(node));
      if (value !== undefined) return value;
      return this.#refuse(node.range[0], 'JSON has no infinity or NaN; put the value in quotes');
    }
    if (depth >= maxDepth) this.#refuse(node.range[0], tooDeep);
    if (isSeq(node)) return node.items.map((item) => this.#value(item, depth + 1));
    return this.#mapping(node, depth + 1);
  }

  #visit(node: ParsedNode, copying = this.#copying): void {
    if (!copying) {
      if (node.anchor) this.#anchors.set(node.anchor, node);
      return;
    }
    if (isScalar(node)) this.#copiedText += node.source.length;
    if (++this.#copiedValues <= maxAliasedValues && this.#copiedText <= maxSize) return;
    const limits = `${maxAliasedValues} values or ${formatSize(maxSize)}`;
    this.#refuse(node.range[0], `aliases expand to more than ${limits}`);
  }

  #targetOf(alias: ParsedNode, name: string): ParsedNode {
    const [at] = alias.range;
    // An anchor's name may be used again later, so an alias keeps the target that it first had.
    const target = this.#targets.get(alias) ?? this.#anchors.get(name);
    if (!target)
      return this.#refuse(at, 'an alias has no anchor; quote a value that starts with *');
    if (at < target.range[1]) this.#refuse(at, 'an alias refers to a value that contains it');
    this.#targets.set(alias, target);
    return target;
  }

  #mapping({ items, range }: YAMLMap.Parsed, depth: number): Record<string, unknown> {
    const result: Record<string, unknown> = {};
    for (const { key, value } of items) {
      if (!isMergeKey(key)) {
        setField(result, this.#fieldName(key, range[0]), this.#value(value, depth));
        continue;
      }
      // As in kubectl, a merge replaces the keys above it, and the first of its sources wins.
      for (const source of [this.#value(value, depth)].flat().reverse()) {
        if (!isRecord(source)) this.#refuse(key.range[0], '<< takes a mapping or a list of them');
        for (const name of Object.keys(source)) setField(result, name, source[name]);
      }
    }
    return result;
  }

  #fieldName(key: ParsedNode | null, mappingOffset: number): string {
    const node = isAlias(key) ? this.#targetOf(key, key.source) : key;
    if (node) this.#visit(node, this.#copying || node !== key);
    const name = isScalar(node) ? this.#scalar(node) : null;
    if (name !== null) return toFieldName(name);
    return this.#refuse(
      key?.range[0] ?? mappingOffset,
      'a key is empty, null, a list or a mapping; put it, or an unfilled {{template}}, in quotes',
    );
  }

  #scalar({ source, tag, type, range }: Scalar.Parsed): ScalarValue {
    if (!tag) return type === 'PLAIN' ? readPlain(source) : source;
    const name = tag.startsWith(standardTag) ? tag.slice(standardTag.length) : '';
    if (name === 'binary') {
      const digits = source.replaceAll('\n', '');
      const valid = digits.length % 4 === 0 && /^[A-Za-z\d+/]*={0,2}$/.test(digits);
      if (!valid) this.#refuse(range[0], 'a !!binary value is not base64');
      return Buffer.from(digits, 'base64').toString();
    }
    const types = typesOfTags.get(name);
    if (!types) return source;
    const value = readPlain(source);
    if (!types.includes(typeof value)) this.#refuse(range[0], `a value is not a valid !!${name}`);
    return name === 'float' ? Number(value) : value;
  }
}

function isMergeKey(key: ParsedNode | null): boolean {
  if (!isScalar(key) || key.source !== '<<') return false;
  return key.tag ? key.tag === `${standardTag}merge` : key.type === 'PLAIN';
}
