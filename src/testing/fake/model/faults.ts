import { stringifyJson } from '../../../objects/json.js';

/** One cause of an `Invalid` status. */
export interface Fault {
  readonly reason: string;
  readonly message: string;
  readonly field?: string;
}

const labels = {
  Invalid: 'Invalid value',
  TypeInvalid: 'Invalid value',
  Required: 'Required value',
  Forbidden: 'Forbidden',
  NotSupported: 'Unsupported value',
  Duplicate: 'Duplicate value',
  TooLong: 'Too long',
  TooMany: 'Too many',
};

export function fault(type: keyof typeof labels, field: string, ...details: string[]): Fault {
  const message = [labels[type], ...details.filter(Boolean)].join(': ');
  return { reason: `FieldValue${type}`, message, field };
}

export function invalidValue(field: string, value: unknown, detail: string): Fault {
  return fault('Invalid', field, stringifyJson(value ?? null), detail);
}

export function unsupportedValue(
  field: string,
  value: unknown,
  supported: readonly unknown[],
): Fault {
  const choices = supported.map((choice) => stringifyJson(choice)).join(', ');
  return fault('NotSupported', field, stringifyJson(value), `supported values: ${choices}`);
}
