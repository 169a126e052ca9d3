import { KubeloopError } from '../../support/errors.js';
import type { Impersonation } from '../connection.js';
import type { Identity } from './identity.js';

export function impersonationHeaders(
  { user, uid, groups = [], extra = {} }: Impersonation,
  server: string,
): Identity['headers'] {
  // HTTP would drop or trim such a value, and the request would run as somebody else.
  const value = (what: string, text: string): string => {
    if (text && !/\p{Cc}|^ | $/u.test(text)) return Buffer.from(text).toString('latin1');
    throw new KubeloopError(
      `cannot impersonate the ${what} ${JSON.stringify(text)} on ${server}: it must not be empty, hold a control character, or start or end with a space`,
    );
  };
  const headers: Record<string, string | string[]> = { 'impersonate-user': value('user', user) };
  const add = (name: string, what: string, texts: readonly string[]): void => {
    if (texts.length === 0) return;
    headers[name] = [headers[name] ?? [], texts.map((text) => value(what, text))].flat();
  };
  if (uid) headers['impersonate-uid'] = value('uid', uid);
  add('impersonate-group', 'group', groups);
  for (const [key, texts] of Object.entries(extra)) {
    add(`impersonate-extra-${escapeKey(key)}`, 'extra value', texts);
  }
  return headers;
}

function escapeKey(key: string): string {
  return Buffer.from(key)
    .toString('latin1')
    .replace(/[^\w.-]/g, (byte) => `%${byte.charCodeAt(0).toString(16).padStart(2, '0')}`)
    .toLowerCase();
}
