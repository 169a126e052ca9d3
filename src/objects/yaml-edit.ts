// Changes a YAML document that another program reads. That program may take `1.10`, `0644` or `on` for
// something else than kubectl does, so each scalar that is not changed keeps its spelling.
import {
  Document,
  isAlias,
  isMap,
  isScalar,
  isSeq,
  Pair,
  type Node,
  type Scalar,
  type ScalarTag,
  type YAMLMap,
} from 'yaml';
import { stringifyString } from 'yaml/util';
import { isRecord, setField } from './json.js';
import { quote } from './yaml-scalars.js';
import { isMergeKey } from './yaml-values.js';

type Field = Pair<Scalar<string>, Node | null>;

/** Every scalar is a text, which is written in the style in which it was read. */
const anyScalar: ScalarTag = {
  tag: 'tag:yaml.org,2002:str',
  default: true,
  identify: (value) => typeof value === 'string',
  resolve: (text) => text,
  stringify(scalar, context, ...rest) {
    if (scalar.type === 'QUOTE_DOUBLE' || isFragileBlock(scalar))
      return quote(scalar.value as string);
    // Inside brackets, an empty value would be read as no item, or as part of its key.
    if (context.inFlow && scalar.type === 'PLAIN' && !scalar.value)
      return scalar.tag ? '""' : 'null';
    return stringifyString(scalar, context, ...rest);
  },
};

/** The library changes some blocks that are blank, or that have to state their indentation. */
function isFragileBlock({ type, value }: Scalar): boolean {
  return (type === 'BLOCK_LITERAL' || type === 'BLOCK_FOLDED') && !/^\n*\S/.test(value as string);
}

/** The document after `edit`. `nodeOf` gives the node for a value that the edit has added. */
export function editDocument(
  { contents, commentBefore, comment }: Document.Parsed,
  edit: (value: unknown) => unknown,
  nodeOf: (value: unknown) => Node,
): string {
  const origins = new Map<unknown, Node | null>();

  function open(node: Node | null): unknown {
    let value: unknown = Symbol('scalar');
    if (isSeq<Node>(node)) value = node.items.map(open);
    else if (isMap(node)) {
      const record = (value = {});
      for (const field of fieldsOf(node)) setField(record, field.key.value, open(field.value));
    }
    origins.set(value, node);
    return value;
  }

  function close(value: unknown): Node | null {
    const node = origins.get(value);
    if (node === undefined) return nodeOf(value);
    if (isSeq(node)) node.items = (value as unknown[]).map(close);
    else if (isMap(node) && isRecord(value)) {
      const keys = new Map(fieldsOf(node).map(({ key }) => [key.value, key]));
      const names = new Set([...keys.keys(), ...Object.keys(value)]);
      node.items = [...names]
        .filter((name) => Object.hasOwn(value, name))
        .map((name) => new Pair(keys.get(name) ?? nodeOf(name), close(value[name])));
    }
    return node;
  }

  const edited = new Document(undefined, {
    schema: 'failsafe',
    customTags: (tags) => [anyScalar, ...tags],
  });
  edited.contents = close(edit(open(expanded(contents, new Map()))));
  return Object.assign(edited, { commentBefore, comment }).toString({
    lineWidth: 0,
    flowCollectionPadding: false,
  });
}

function fieldsOf(map: YAMLMap): Field[] {
  return map.items as Field[];
}

/** Replaces aliases and merges with copies, so that a change reaches only the place that it names. */
function expanded(node: Node | null, anchors: Map<string, Node>): Node | null {
  if (!node) return null;
  if (isAlias(node)) return anchors.get(node.source)!.clone() as Node;
  if (node.anchor) anchors.set(node.anchor, node);
  node.anchor = undefined;
  // `!!str` means nothing on a list or a mapping, and the library cannot write it there.
  if (!isScalar(node) && node.tag === anyScalar.tag) node.tag = undefined;
  if (isSeq<Node | null>(node)) node.items = node.items.map((item) => expanded(item, anchors));
  if (!isMap(node)) return node;
  const fields = new Map<string, Field>();
  for (const field of fieldsOf(node)) {
    field.key = expanded(field.key, anchors) as Scalar<string>;
    field.value = expanded(field.value, anchors);
    if (!isMergeKey(field.key)) {
      fields.set(field.key.value, field);
      continue;
    }
    // As YAML defines it, a stated key goes before a merged one, and the first source before the rest.
    const sources = (isSeq(field.value) ? field.value.items : [field.value]) as YAMLMap[];
    for (const merged of sources.flatMap(fieldsOf))
      if (!fields.has(merged.key.value)) fields.set(merged.key.value, merged);
  }
  node.items = [...fields.values()];
  return node;
}
