import { field, isRecord } from '../../objects/json.js';
import { isSecret } from '../../objects/resource.js';
import type { Dependencies } from '../tracking/dependencies.js';
import { Interest } from '../tracking/interest.js';

/** A parser's error quotes this many characters of its input. */
const excerpt = 10;
/** Hiding a shorter value would garble every message. */
const shortest = 3;

/** The values of the Secrets that a run has seen, to keep them out of what is logged and shown of it. */
export class Secrets {
  readonly #seen = new Set<unknown>();

  /** Those that a key is, or depends on now. */
  static of(object: unknown, dependencies: Dependencies): Secrets {
    const secrets = new Secrets();
    secrets.addFrom(object);
    for (const it of dependencies.list('all')) {
      if (it instanceof Interest && isSecret(it.informer.spec.kind)) secrets.addFrom(it.objects);
    }
    return secrets;
  }

  /** Takes any value, and keeps the Secrets that it is or lists. */
  addFrom(value: unknown): void {
    const items: unknown[] = Array.isArray(value) ? value : [value];
    for (const item of items) if (field(item, 'kind') === 'Secret') this.#seen.add(item);
  }

  /** The body of a write to a Secret, which may be a patch. */
  addBody(body: unknown): void {
    this.#seen.add(body);
  }

  /** A message, or its start, without any value or long piece of one. */
  scrub(message: string, longest = Infinity): string {
    if (this.#seen.size === 0 && message.length <= longest) return message;
    // The margin lets a value that the cut would halve be recognised.
    const text = message.slice(0, longest + excerpt);
    const hidden = hiddenPlaces(text, new Set([...this.#seen].flatMap(valuesOf)));
    let shown = '';
    for (let at = 0; at < Math.min(text.length, longest); at++) {
      if (!hidden[at]) shown += text[at];
      else if (!hidden[at - 1]) shown += '[redacted]';
    }
    return message.length > longest ? `${shown}…` : shown;
  }
}

function valuesOf(secret: unknown): string[] {
  // A JSON patch.
  if (Array.isArray(secret))
    return textsIn(secret.map((it) => field(it, 'value'))).flatMap(decoded);
  return [
    ...textsIn(field(secret, 'data')).flatMap(decoded),
    ...textsIn(field(secret, 'stringData')).flatMap((it) =>
      decoded(Buffer.from(it).toString('base64')),
    ),
  ];
}

function textsIn(value: unknown): string[] {
  if (typeof value === 'string') return [value];
  return isRecord(value) || Array.isArray(value) ? Object.values(value).flatMap(textsIn) : [];
}

/** The forms in which a stored value turns up in messages. */
function decoded(base64: string): string[] {
  const text = Buffer.from(base64, 'base64').toString().trim();
  const forms = [
    text,
    JSON.stringify(text).slice(1, -1),
    new URLSearchParams({ '': text }).toString().slice(1),
  ];
  return [base64, ...(text.length >= shortest ? forms : [])].filter((it) => it.length >= shortest);
}

function hiddenPlaces(text: string, values: ReadonlySet<string>): Uint8Array {
  const hidden = new Uint8Array(text.length);
  const hide = (part: string): void => {
    for (let at = text.indexOf(part); at >= 0; at = text.indexOf(part, at + 1))
      hidden.fill(1, at, at + part.length);
  };
  const pieces = new Set(values.size > 0 ? piecesOf(text) : []);
  for (const value of values) {
    if (value.length < excerpt) hide(value);
    for (const piece of piecesOf(value)) if (pieces.delete(piece)) hide(piece);
  }
  return hidden;
}

function* piecesOf(text: string): Generator<string> {
  for (let at = 0; at + excerpt <= text.length; at++) yield text.slice(at, at + excerpt);
}
