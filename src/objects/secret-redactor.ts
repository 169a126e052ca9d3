import { field, isRecord } from './json.js';
import { isSecret, type Resource } from './resource.js';

/** A parser's error quotes this many characters of its input. */
const excerptLength = 10;
/** Hiding a shorter value would garble every message. */
const minValueLength = 3;
/** A longer value is not searched for in its URL-encoded forms. */
const maxLengthInUrl = 2048;

/** The values of the Secrets that a run has seen, to keep them out of what is logged and shown of it. */
export class SecretRedactor {
  #seen: Set<unknown> | undefined;

  /** Takes an object, a list of one kind or a server's reply, and keeps the Secrets and tokens in it. */
  addFrom(value: unknown): void {
    const given = field(value, 'kind') ? value : (field(value, 'body') ?? value);
    const kind = field(Array.isArray(given) ? given[0] : given, 'kind');
    if (kind === 'Secret') this.#add([given].flat());
    else if (kind === 'SecretList') this.#add([field(given, 'items')].flat());
    else if (kind === 'TokenRequest')
      this.#add([{ stringData: field(field(given, 'status'), 'token') }]);
  }

  addWrite({ kind, body }: { readonly kind: Resource; readonly body: unknown }): void {
    if (isSecret(kind)) this.#add([body]);
  }

  /** A message, or its start, without any value or long piece of one. */
  scrub(message: string, maxLength = Infinity): string {
    if (!this.#seen && message.length <= maxLength) return message;
    // The margin lets a value that the cut would halve be recognised.
    const text = message.slice(0, maxLength + excerptLength);
    const hidden = redactionMask(text, [...(this.#seen ?? [])].flatMap(valuesOf));
    // `join` makes a flat string. V8 would keep the original text, secrets included, alive behind a
    // slice or a concatenation.
    const shown = text
      .slice(0, maxLength)
      .split('')
      .map((it, at) => (hidden[at] ? (hidden[at - 1] ? '' : '[redacted]') : it));
    return [...shown, message.length > maxLength ? '…' : ''].join('');
  }

  #add(secrets: readonly unknown[]): void {
    for (const secret of secrets) (this.#seen ??= new Set()).add(secret);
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
  const forms = [text, JSON.stringify(text).slice(1, -1)];
  if (text.length <= maxLengthInUrl)
    forms.push(encodeURIComponent(text), new URLSearchParams({ '': text }).toString().slice(1));
  return [base64, ...(text.length >= minValueLength ? forms : [])].filter(
    (it) => it.length >= minValueLength,
  );
}

function redactionMask(text: string, values: readonly string[]): Uint8Array {
  const hidden = new Uint8Array(text.length);
  const hide = (part: string): void => {
    for (let at = text.indexOf(part); at >= 0; at = text.indexOf(part, at + 1))
      hidden.fill(1, at, at + part.length);
  };
  const pieces = new Set<string>();
  const probes = new Uint8Array(2 ** probeBits);
  for (let at = 0; at + probe <= text.length; at++) {
    probes[probeAt(text, at)] = 1;
    if (at + excerptLength <= text.length) pieces.add(text.slice(at, at + excerptLength));
  }
  for (const value of values) {
    if (value.length < excerptLength) hide(value);
    // A Secret can be megabytes long, so it is sampled. Every excerpt of it contains one of these
    // short probes, and excerpts are compared only around a probe whose hash occurs in the text.
    for (let at = 0; at + probe <= value.length; at += excerptLength - probe + 1) {
      if (!probes[probeAt(value, at)]) continue;
      for (let from = Math.max(0, at + probe - excerptLength); from <= at; from++) {
        const piece = value.slice(from, from + excerptLength);
        if (pieces.delete(piece)) hide(piece);
      }
    }
  }
  return hidden;
}

const probe = 4;
const probeBits = 18;

function probeAt(text: string, at: number): number {
  let hash = 0;
  for (let n = 0; n < probe; n++) hash = Math.imul(hash ^ text.charCodeAt(at + n), 0x9e3779b1);
  return hash >>> (32 - probeBits);
}
