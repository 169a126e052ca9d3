import { field, jsonEqual } from '../../../objects/json.js';
import { emptyInRequest, recordOf, type Doc } from '../model/document.js';
import { fieldError, invalidValue, type FieldError } from '../model/field-errors.js';
import type { KindRules } from '../model/kind.js';

const maxBytes = 1024 * 1024;

function validateData(
  object: Doc,
  encodings: Record<string, BufferEncoding>,
  at: string,
): FieldError[] {
  const errors: FieldError[] = [];
  let size = 0;
  for (const [part, encoding] of Object.entries(encodings)) {
    for (const [key, value] of Object.entries(recordOf(object[part]))) {
      size += Buffer.byteLength(value as string, encoding);
      if (!/^(?!\.\.|\.$)[-.\w]{1,253}$/.test(key)) {
        const detail =
          "a key has up to 253 letters, digits, '-', '_' and '.', and is not a relative path";
        errors.push(invalidValue(`${part}[${key}]`, key, detail));
      }
      if (part === 'data' && field(object.binaryData, key) !== undefined) {
        errors.push(invalidValue(`data[${key}]`, key, 'duplicate of key present in binaryData'));
      }
    }
  }
  if (size > maxBytes)
    errors.push(fieldError('TooLong', at, `may not be more than ${maxBytes} bytes`));
  return errors;
}

/**
 * Storage drops an empty map, so to a real server `{}` in the request differs from the stored
 * object. That goes for `undefaulted` only: a ConfigMap's `data` defaults to `{}` on both sides.
 */
function validateImmutable(object: Doc, old: Doc | undefined, undefaulted: string): FieldError[] {
  if (!old?.immutable) return [];
  const isEmpty = (part: string): boolean =>
    part === undefaulted && !object[part] && !!object[emptyInRequest]?.includes(part);
  return ['immutable', 'data', 'binaryData']
    .filter((part) => isEmpty(part) || !jsonEqual(object[part], old[part]))
    .map((part) => fieldError('Forbidden', part, 'field is immutable when `immutable` is set'));
}

export const configMapRules: KindRules = {
  validate: (object, old) => [
    ...validateImmutable(object, old, 'binaryData'),
    ...validateData(object, { data: 'utf8', binaryData: 'base64' }, '[]'),
  ],
};

const requiredKeys = new Map([
  ['kubernetes.io/tls', ['tls.crt', 'tls.key']],
  ['kubernetes.io/dockercfg', ['.dockercfg']],
  ['kubernetes.io/dockerconfigjson', ['.dockerconfigjson']],
  ['kubernetes.io/ssh-auth', ['ssh-privatekey']],
]);

export const secretRules: KindRules = {
  selectable: ['type'],
  validate: (secret, old) => [
    ...(old && old.type !== secret.type
      ? [invalidValue('type', secret.type, 'field is immutable')]
      : []),
    ...validateImmutable(secret, old, 'data'),
    ...validateData(secret, { data: 'base64' }, 'data'),
    ...(requiredKeys.get(secret.type as string) ?? [])
      .filter((key) => field(secret.data, key) === undefined)
      .map((key) => fieldError('Required', `data[${key}]`)),
  ],
};
