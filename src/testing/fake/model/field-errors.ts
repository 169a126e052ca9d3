import { stringifyJson } from '../../../objects/json.js';

/** One cause of an `Invalid` status. */
export interface FieldError {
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
  NotFound: 'Not found',
  Duplicate: 'Duplicate value',
  TooLong: 'Too long',
  TooMany: 'Too many',
};

export function fieldError(
  type: keyof typeof labels,
  field: string,
  ...details: string[]
): FieldError {
  const message = [labels[type], ...details.filter(Boolean)].join(': ');
  return { reason: `FieldValue${type}`, message, field };
}

export function invalidValue(field: string, value: unknown, detail: string): FieldError {
  return fieldError('Invalid', field, stringifyJson(value ?? null), detail);
}

export function unsupportedValue(
  field: string,
  value: unknown,
  supported: readonly unknown[],
): FieldError {
  const choices = supported.map((choice) => stringifyJson(choice)).join(', ');
  return fieldError('NotSupported', field, stringifyJson(value), `supported values: ${choices}`);
}
