// Which texts of a Secret must not be shown, in the forms in which they turn up in messages.
import { isUtf8 } from 'node:buffer';
import { field, isRecord } from './json.js';

export interface SecretValue {
  readonly text: string;
  /** Whether its key or its place says that it is a password, a token or a key. */
  readonly isCredential: boolean;
  /** Whether it has parts, as a URL or a file of settings has, some of which are no secret. */
  readonly hasParts: boolean;
}

/** Hiding a shorter value would garble every message. */
export const minValueLength = 3;
/** A longer value is not searched for in its URL-encoded forms. */
const maxLengthInUrl = 2048;

const credentialKey = /pass|pwd|secret|token|key|credential|auth/i;
/** Under these keys even a short, ordinary word is a credential. */
const passwordKey = /pass(?:word|wd|phrase)|pwd|(?:pass|secret|token)$/i;
/** These name or describe a credential, as `secretName` and `authMode` do. */
const settingKey = /(?:name|namespace|mode|type|method|ref|realm)$/i;
/** From this length, a value under any key of a credential is one, even if it looks like words. */
const minWordyCredential = 10;
/** A credential inside a URL, or inside a file of settings such as a kubeconfig. */
const innerCredential =
  /:\/\/[^\s:@/]{0,256}:([^\s@/]{3,4096})@|(password|passwd|pwd|secret|token|key|key-data)["']? {0,8}[:=] {0,8}["']?([^\s"',;&{}[\]]{3,8192})/gi;

/** A longer run of words does not match by chance. */
const maxOrdinaryLength = 32;
const ordinaryWord = /^(?:(?:[A-Z]?[a-z]{2,}){1,4}|[a-z]|[A-Z]{2,5}|v\d(?:[a-z]{4,5}\d)?|k8s|)$/;

/** Whether a text is a few words, such as `postgres`, `kube-system` or `apiVersion: v1`. */
export function isOrdinary(text: string): boolean {
  return (
    text.length <= maxOrdinaryLength &&
    text.split(/[\s"',.:/_-]+/).every((word) => ordinaryWord.test(word))
  );
}

/** The Secrets and tokens in an object, a list of one kind or a server's reply. */
export function secretsIn(value: unknown): readonly unknown[] | undefined {
  const given = field(value, 'kind') ? value : (field(value, 'body') ?? value);
  const kind = field(Array.isArray(given) ? given[0] : given, 'kind');
  if (kind === 'Secret') return [given].flat();
  if (kind === 'SecretList') return [field(given, 'items')].flat();
  if (kind !== 'TokenRequest') return undefined;
  return [{ stringData: { token: field(field(given, 'status'), 'token') } }];
}

// Every reader of a cached Secret is given the same frozen object, and so shares its values.
const valuesOfFrozen = new WeakMap<object, readonly SecretValue[]>();

/** The values of a Secret, or of a patch of one. */
export function valuesOf(secret: unknown): readonly SecretValue[] {
  if (typeof secret !== 'object' || secret === null) return [];
  let values = valuesOfFrozen.get(secret);
  if (!values) {
    values = readValues(secret);
    if (Object.isFrozen(secret)) valuesOfFrozen.set(secret, values);
  }
  return values;
}

/** Like `valuesOf`, but it keeps nothing in memory. */
export function readValues(secret: object): SecretValue[] {
  return (Array.isArray(secret) ? secret.map(patchedPart) : [secret]).flatMap(valuesOfPart);
}

/** What one operation of a JSON patch sets, in the shape of a Secret. */
function patchedPart(operation: unknown): unknown {
  const [, section, key] = String(field(operation, 'path')).split('/');
  const value = field(operation, 'value');
  if (!section) return value;
  return { [section]: key === undefined ? value : { [key]: value } };
}

function valuesOfPart(secret: unknown): SecretValue[] {
  const metadata = field(secret, 'metadata');
  // Messages show these anyway, so hiding one would only tell the reader what the value is.
  const known = [field(metadata, 'name'), field(metadata, 'namespace'), 'true', 'false'];
  const entries = (section: string, encoding: BufferEncoding): SecretValue[] => {
    const texts = field(secret, section);
    return Object.entries(isRecord(texts) ? texts : {}).flatMap(([key, text]) =>
      typeof text === 'string' ? valuesOfEntry(key, Buffer.from(text, encoding)) : [],
    );
  };
  return [...entries('data', 'base64'), ...entries('stringData', 'utf8')].filter(
    ({ text, isCredential }) =>
      text.length >= minValueLength && (isCredential || !known.includes(text)),
  );
}

function valuesOfEntry(key: string, bytes: Buffer): SecretValue[] {
  const text = isUtf8(bytes) || bytes.length <= maxLengthInUrl ? bytes.toString().trim() : '';
  const isCredential = isCredentialUnder(key, text);
  const stored = {
    text: bytes.toString('base64'),
    isCredential: credentialKey.test(key),
    hasParts: false,
  };
  const inner = [...text.matchAll(innerCredential)]
    .filter(([, inUrl, name = 'password', inFile]) => isCredentialUnder(name, inUrl ?? inFile!))
    // A copy, since a slice would keep the whole file in memory.
    .flatMap(([, inUrl, , inFile]) => formsOf(Buffer.from(inUrl ?? inFile!).toString(), true));
  return [stored, ...formsOf(text, isCredential), ...inner];
}

function isCredentialUnder(key: string, text: string): boolean {
  if (/^(?:true|false|null|none)$/i.test(text)) return false;
  if (!credentialKey.test(key)) return false;
  if (!isOrdinary(text)) return true;
  return !settingKey.test(key) && (passwordKey.test(key) || text.length >= minWordyCredential);
}

function formsOf(text: string, isCredential: boolean): SecretValue[] {
  if (text.length < minValueLength) return [];
  const forms = new Set([text, JSON.stringify(text).slice(1, -1)]);
  if (text.length <= maxLengthInUrl) {
    forms.add(encodeURIComponent(text));
    forms.add(new URLSearchParams({ '': text }).toString().slice(1));
  }
  const hasParts = /\s|:\/\/|^[{[]/.test(text);
  return [...forms].map((form) => ({ text: form, isCredential, hasParts }));
}
