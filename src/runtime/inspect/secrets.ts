import { field, isRecord } from '../../objects/json.js';

/** A parser's error quotes this many characters of its input. */
const excerpt = 10;
/** Hiding a shorter value would garble every message. */
const shortest = 3;
const longestMessage = 1000;

/** The values of the Secrets that a run has seen, to keep them out of what is shown of it. */
export class Secrets {
  readonly #seen = new Set<unknown>();

  /** Takes any value, and keeps the Secrets that it is or lists. */
  addFrom(value: unknown): void {
    const items: unknown[] = Array.isArray(value) ? value : [value];
    for (const item of items) if (field(item, 'kind') === 'Secret') this.#seen.add(item);
  }

  /** The body of a write to a Secret, which may be a patch. */
  addBody(body: unknown): void {
    this.#seen.add(body);
  }

  /** The start of a message, without any value or long piece of one. */
  scrub(message: string): string {
    // The margin lets a value that the cut would halve be recognised.
    const text = message.slice(0, longestMessage + excerpt);
    const hidden = hiddenPlaces(text, new Set([...this.#seen].flatMap(valuesOf)));
    let shown = '';
    for (let at = 0; at < Math.min(text.length, longestMessage); at++) {
      if (!hidden[at]) shown += text[at];
      else if (!hidden[at - 1]) shown += '[redacted]';
    }
    return message.length > longestMessage ? `${shown}…` : shown;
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
