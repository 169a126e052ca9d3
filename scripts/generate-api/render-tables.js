// Turns a description into the protobuf decoder's tables. src/client/protobuf/layouts.ts reads them.
import { apiVersionOf } from './render-types.js';

/** Unformatted source. */
export function renderTables({ kinds, structs }) {
  const roots = [
    ...[...kinds.values()].map((kind) => [`${apiVersionOf(kind)} ${kind.kind}`, kind.id]),
    ['meta.k8s.io/v1 PartialObjectMetadata', 'meta.v1.PartialObjectMetadata'],
    ['v1 Status', 'meta.v1.Status'],
  ];
  const messages = new Map();
  // A Set's loop also visits what is added during it.
  const ids = new Set(roots.map(([, id]) => id));
  for (const id of ids) {
    const fields = structs.get(id).filter((it) => it.number);
    messages.set(id, fields.map((field) => renderField(id, field)).join(', '));
    for (const { type } of fields) if (structs.has(type.item)) ids.add(type.item);
  }
  return `${renderTable('kinds', roots)}\n\n${renderTable('messages', [...messages])}\n`;
}

function renderField(id, { number, name, mark, type: { containers, item } }) {
  if (containers.length > 1)
    throw new Error(`${id}.${name} nests lists; teach that to the decoder`);
  return `${number} ${name ? name + mark : '...'} ${containers.join('')}${item}`;
}

function renderTable(name, entries) {
  const table = Object.fromEntries(entries.sort(([a], [b]) => (a < b ? -1 : 1)));
  return `export const ${name}: Readonly<Record<string, string>> = ${JSON.stringify(table)};`;
}
