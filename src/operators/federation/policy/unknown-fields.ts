// The CRDs of another Karmada release store fields and values that ours do not have.

import { isRecord } from '../../shared.js';
import type { FieldErrors } from '../rules/field-errors.js';
import { at } from '../rules/json.js';

/** Adds an error for each field that the schema lacks, and each value that is none of its choices. */
export function checkKnown(
  errors: FieldErrors,
  path: string,
  value: unknown,
  schema: unknown,
): void {
  const [choices, items, fields] = ['enum', 'items', 'properties'].map((it) => at(schema, it));
  if (Array.isArray(choices) && typeof value === 'string' && value)
    errors.oneOf(path, value, choices as string[]);
  if (items && Array.isArray(value))
    value.forEach((it, index) => checkKnown(errors, `${path}[${index}]`, it, items));
  if (!fields || !isRecord(value)) return;
  for (const [name, part] of Object.entries(value)) {
    const known = at(fields, name);
    if (known) checkKnown(errors, `${path}.${name}`, part, known);
    else errors.unsupported(`${path}.${name}`, part, 'remove it');
  }
}
