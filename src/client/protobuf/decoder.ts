import { parseJson, setField } from '../../objects/json.js';
import { layoutOf, type Field, type Layout, type Scalar } from './layouts.js';
import type { Memo } from './memo.js';
import { textOf } from './text.js';
import { Cursor, Undecodable, wireTypes } from './wire.js';

export interface DecodeOptions {
  readonly memo?: Memo;
  /** Given an object's annotations, whether to decode its `managedFields`. Default: always. */
  wantsManagedFields?(this: void, annotations: Readonly<Record<string, string>>): boolean;
}

const maxDepth = 200;
const [textId, base64Id] = [-1, -2];
const keyTag = (1 << 3) | wireTypes.delimited;
const mapKeyFieldId = 0;
const objectMeta = layoutOf('meta.v1.ObjectMeta');
const annotationsSlot = objectMeta.names.indexOf('annotations');
const managedFields = objectMeta.fields[17]!;

/** Decodes the messages in one buffer to the frozen values that their JSON form would give. */
export class Decoder extends Cursor {
  readonly #memo: Memo | undefined;
  readonly #wantsManagedFields: DecodeOptions['wantsManagedFields'];
  #depth = 0;

  constructor(bytes: Buffer, { memo, wantsManagedFields }: DecodeOptions) {
    super(bytes);
    this.#memo = memo;
    this.#wantsManagedFields = wantsManagedFields;
  }

  /** The message from here to `end`. It is not remembered, as whole objects always differ. */
  message(layout: Layout, end: number): unknown {
    if (++this.#depth > maxDepth) throw new Undecodable('messages nest too deeply', true);
    const values = layout.blanks.slice();
    this.#fill(layout, end, values, 0);
    this.#depth--;
    return layout.toJson(values);
  }

  #fill(layout: Layout, end: number, values: unknown[], firstSlot: number): void {
    let last = 0;
    while (this.at < end) {
      const start = this.at;
      const tag = this.count(end);
      const field = layout.fields[tag >> 3];
      if (field?.tag !== tag) {
        this.skip(tag, end);
        throw new Undecodable(`${layout.name} has an unknown field ${tag >> 3}`, true);
      }
      // Servers write in order. Anything else would have to be merged.
      if (tag <= last) throw new Undecodable(`${layout.name} has its fields out of order`, true);
      last = tag;
      const { form, type } = field;
      const slot = firstSlot + field.slot;
      if (form === 'inline') this.#fill(type as Layout, this.extent(end), values, slot);
      else if (form === 'one') {
        const isOwnMeta = type === objectMeta && this.#depth === 1;
        const value = isOwnMeta
          ? this.message(type, this.extent(end))
          : this.#value(field.id, type, end);
        if (value || !field.omitsZero) values[slot] = value;
      } else {
        const count = this.#skipRepeated(tag, end);
        if (field !== managedFields || this.#keepsManagedFields(values))
          values[slot] = this.#repeated(field, count, start);
      }
    }
  }

  #keepsManagedFields(metadata: readonly unknown[]): boolean {
    if (!this.#wantsManagedFields || this.#depth > 2) return true;
    const annotations = metadata[annotationsSlot] as Record<string, string> | undefined;
    return annotations !== undefined && this.#wantsManagedFields(annotations);
  }

  /** Moves to the end of a repeated field, whose first tag has been read, and counts its values. */
  #skipRepeated(tag: number, end: number): number {
    for (let count = 1; ; count++) {
      this.skip(tag, end);
      const next = this.at;
      if (next < end && this.count(end) === tag) continue;
      this.at = next;
      return count;
    }
  }

  /** Decodes a list or a map whose bytes run from `start` up to the cursor. */
  #repeated(field: Field, count: number, start: number): unknown {
    const { id } = field;
    const end = this.at;
    this.at = start;
    let value = this.#memo?.recall(id, id, this, end);
    if (value === undefined) {
      const slot = this.#memo?.slot ?? -1;
      value = Object.freeze(
        field.form === 'map' ? this.#map(field, end) : this.#list(field, count, end),
      );
      this.#memo?.keep(slot, id, this, start, value);
    }
    this.at = end;
    return value;
  }

  #list({ id, type }: Field, count: number, end: number): unknown[] {
    // oxlint-disable-next-line no-new-array -- `push` would leave room for 16 more
    const items: unknown[] = new Array(count);
    for (let at = 0; at < count; at++) {
      this.count(end);
      items[at] = this.#value(id + 1, type, end);
    }
    return items;
  }

  #map({ id, type }: Field, end: number): Record<string, unknown> {
    const map: Record<string, unknown> = {};
    const wireType = type === 'int' || type === 'bool' ? wireTypes.varint : wireTypes.delimited;
    const valueTag = (2 << 3) | wireType;
    while (this.at < end) {
      this.count(end);
      const entryEnd = this.extent(end);
      if (this.count(entryEnd) !== keyTag) throw new Undecodable('an entry of a map has no key');
      const key = this.#value(mapKeyFieldId, 'string', entryEnd) as string;
      const hasValue = this.at < entryEnd && this.count(entryEnd) === valueTag;
      setField(map, key, hasValue ? this.#value(id + 1, type, entryEnd) : null);
      if (this.at < entryEnd) throw new Undecodable('an entry of a map has a third part');
    }
    return map;
  }

  #value(fieldId: number, type: Scalar | Layout, limit: number): unknown {
    const isScalar = typeof type === 'string';
    if (isScalar && type !== 'string' && type !== 'bytes') {
      if (type === 'float64') return jsonNumber(this.float(limit));
      return type === 'int' ? this.integer(limit) : this.integer(limit) !== 0;
    }
    const end = this.extent(limit);
    const start = this.at;
    if (isScalar && start === end) return '';
    const id = !isScalar ? type.id : type === 'string' ? textId : base64Id;
    let value = this.#memo?.recall(fieldId, id, this, end);
    if (value === undefined) {
      const slot = this.#memo?.slot ?? -1;
      if (!isScalar) value = this.message(type, end);
      else if (type === 'string') value = textOf(this.bytes, start, end);
      else value = this.bytes.toString('base64', start, end);
      this.at = end;
      this.#memo?.keep(slot, id, this, start, value);
    }
    this.at = end;
    return value;
  }
}

/** JSON does not tell a large whole float from an integer. */
function jsonNumber(float: number): unknown {
  if (!Number.isFinite(float)) throw new Undecodable('a number is not finite');
  return Math.abs(float) > Number.MAX_SAFE_INTEGER ? parseJson(String(float)) : float;
}
