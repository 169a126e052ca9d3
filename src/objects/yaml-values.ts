// What the scalars, merges and aliases of YAML mean to kubectl.
import {
  isAlias,
  isScalar,
  isSeq,
  type ParsedNode,
  type Scalar,
  type YAMLMap,
  type YAMLSeq,
} from 'yaml';
import { isRecord, setField } from './json.js';
import { causes, maxAliasedValues, maxDepth, maxSize, type Refuse } from './yaml-limits.js';
import { readPlain, toFieldName, toJsonValue, type ScalarValue } from './yaml-scalars.js';

const standardTag = 'tag:yaml.org,2002:';
const typesOfTags = new Map([
  ['int', ['bigint']],
  ['float', ['bigint', 'number']],
  ['bool', ['boolean']],
  ['null', ['object']],
]);

/** @internal */
export type ScalarStyle = 'plain' | 'double' | 'literal' | 'folded' | 'other';

/** @internal Is told how each scalar of YAML was written, keys too. It is not called for JSON. */
export type ScalarListener = (text: string, style: ScalarStyle) => void;

const styles: Partial<Record<Scalar.Type, ScalarStyle>> = {
  QUOTE_DOUBLE: 'double',
  BLOCK_LITERAL: 'literal',
  BLOCK_FOLDED: 'folded',
};

/** Turns the nodes of one file into JSON values. Each alias gives a copy of its own. */
export class ValueReader {
  readonly #refuse: Refuse;
  readonly #onScalar: ScalarListener | undefined;
  readonly #anchors = new Map<string, ParsedNode>();
  readonly #targets = new Map<ParsedNode, ParsedNode>();
  /** The first items of the lists that were read in parts, by each list's offset. */
  readonly #firstItems = new Map<number, unknown[]>();
  #copying = false;
  #copiedValues = 0;
  #copiedText = 0;

  constructor(refuse: Refuse, onScalar?: ScalarListener) {
    this.#onScalar = onScalar;
    this.#refuse = refuse;
  }

  document(root: ParsedNode | null): unknown {
    this.#anchors.clear();
    this.#targets.clear();
    return this.#value(root, 0);
  }

  /** Reads items that were taken from the start of a list, before the rest of its document. */
  firstItems(list: YAMLSeq.Parsed, depth: number): void {
    const items = this.#firstItems.get(list.range[0]) ?? [];
    for (const item of list.items) items.push(this.#value(item, depth + 1));
    this.#firstItems.set(list.range[0], items);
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
    if (depth >= maxDepth) this.#refuse(node.range[0], causes.depth);
    if (!isSeq(node)) return this.#mapping(node, depth + 1);
    const items = node.items.map((item) => this.#value(item, depth + 1));
    const first = this.#firstItems.get(node.range[0]);
    this.#firstItems.delete(node.range[0]);
    return first?.concat(items) ?? items;
  }

  #visit(node: ParsedNode, copying = this.#copying): void {
    if (!copying) {
      if (node.anchor) this.#anchors.set(node.anchor, node);
      return;
    }
    if (isScalar(node)) this.#copiedText += node.source.length;
    if (++this.#copiedValues <= maxAliasedValues && this.#copiedText <= maxSize) return;
    this.#refuse(node.range[0], causes.aliases);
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
    this.#onScalar?.(source, type === 'PLAIN' && !tag ? 'plain' : (styles[type!] ?? 'other'));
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

export function isMergeKey(key: unknown): boolean {
  if (!isScalar(key) || key.source !== '<<') return false;
  return key.tag ? key.tag === `${standardTag}merge` : key.type === 'PLAIN';
}
