import { field, isRecord, type Fields } from '../objects/json.js';
import { preserveUnknown } from './node.js';

/** The fields, defaults and allowed values that the `wanted` schema has and the `installed` one lacks. */
export function lackingIn(installed: Fields, wanted: Fields, path = ''): string[] {
  const lacking: string[] = [];
  if ('default' in wanted && !('default' in installed)) lacking.push(`the default of ${path}`);
  const allowed = installed.enum;
  if (Array.isArray(allowed) && Array.isArray(wanted.enum)) {
    for (const value of wanted.enum.filter((it) => !allowed.includes(it)))
      lacking.push(`the value ${String(value)} of ${path}`);
  }
  const compare = (there: unknown, part: unknown, at: string): void => {
    if (!isRecord(part)) return;
    if (isRecord(there)) lacking.push(...lackingIn(there, part, at));
    else if (there === true || installed[preserveUnknown])
      lacking.push(...lackingIn({ [preserveUnknown]: true }, part, at));
    else lacking.push(at);
  };
  for (const [name, part] of Object.entries(isRecord(wanted.properties) ? wanted.properties : {})) {
    const there = field(installed.properties, name) ?? installed.additionalProperties;
    compare(there, part, path ? `${path}.${name}` : name);
  }
  compare(installed.items, wanted.items, `${path}[*]`);
  compare(installed.additionalProperties, wanted.additionalProperties, `${path}.*`);
  return lacking;
}
