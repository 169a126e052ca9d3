import { shortHash } from '../objects/names.js';

/** A name with a suffix, made to fit the rules for a Service's name. */
export function serviceName(operator: string, suffix: string): string {
  const name = `${/^\d/.test(operator) ? 'op-' : ''}${operator}`;
  const room = 62 - suffix.length;
  const stem = name.length > room ? `${name.slice(0, room - 8)}${shortHash(operator, 8)}` : name;
  return `${stem}-${suffix}`;
}

/** What the running operator and its manifests must agree on. */
export function webhookNames(operator: string): {
  configuration: string;
  service: string;
  secret: string;
} {
  const service = serviceName(operator, 'webhook');
  return { configuration: operator, service, secret: `${service}-cert` };
}
