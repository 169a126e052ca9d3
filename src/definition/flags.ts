// An operator's own settings: their schema, and the check of the values that it is started with.
import type { StandardJSONSchemaV1, StandardSchemaV1 } from '@standard-schema/spec';
import { isRecord, type Fields } from '../objects/json.js';
import { KubeloopError, messageOf } from '../support/errors.js';

/** The schema of an object, such as `z.object({...})`. Each field is one flag. */
export type FlagsSchema<Input = object, Output = unknown> = StandardSchemaV1<Input, Output>;

export interface HasFlags {
  /**
   * The operator's settings, checked and with their defaults. Pass the schema that is its `flags`.
   *
   * @example
   * ```ts
   * import { defineController, defineOperator } from 'kubeloop';
   * import { ConfigMap } from 'kubeloop/api/core/v1';
   * import { z } from 'zod';
   *
   * const flags = z.object({ maxKeys: z.int().default(100).describe('Warn of more keys than this') });
   *
   * const sizes = defineController({
   *   name: 'sizes',
   *   for: ConfigMap,
   *   reconcile({ data = {} }, ctx) {
   *     if (Object.keys(data).length > ctx.flags(flags).maxKeys) ctx.log.warn('too many keys');
   *   },
   * });
   *
   * export default defineOperator({ name: 'sizes', flags, controllers: [sizes] });
   * ```
   */
  flags<Output>(this: void, schema: FlagsSchema<object, Output>): Output;
}

/** Values that the schema refuses. */
export class FlagValueError extends KubeloopError {}

interface Owner {
  readonly name: string;
  readonly flags?: FlagsSchema;
}

/** The JSON Schema of each flag, by its key. Throws if `flags` is not the schema of an object. */
export function flagSchemasOf({ name, flags }: Owner): {
  readonly properties: Readonly<Record<string, Fields>>;
  readonly required: readonly string[];
} {
  if (flags === undefined) return { properties: {}, required: [] };
  const refuse = (cause: string): never => {
    throw new KubeloopError(`operator ${name}: flags ${cause}`);
  };
  const standard = flags?.['~standard'] as Partial<StandardJSONSchemaV1.Props> | undefined;
  let schema;
  try {
    schema = standard?.jsonSchema?.input({ target: 'draft-2020-12' });
  } catch (error) {
    refuse(`must take what a command line can give: ${messageOf(error)}`);
  }
  if (!isRecord(schema?.properties))
    return refuse('must be the schema of an object, such as z.object({...}) of zod 4.2 or later');
  return {
    properties: schema.properties as Record<string, Fields>,
    required: (schema.required ?? []) as string[],
  };
}

/** Checks the values, and gives `ctx.flags`. `spell` gives a flag's name as the user wrote it. */
export function flagsReaderOf(
  operator: Owner,
  given: object = {},
  spell = (key: string): string => `flags.${key}`,
): HasFlags['flags'] {
  const values = checkedValues(operator, given as Fields, spell);
  return <Output>(schema: FlagsSchema<object, Output>) => {
    if (schema && schema === operator.flags) return values as Output;
    throw new KubeloopError(
      `ctx.flags takes the schema that operator ${operator.name} has as its flags; pass the same one to defineOperator({flags})`,
    );
  };
}

function checkedValues(operator: Owner, given: Fields, spell: (key: string) => string): unknown {
  const refuse = (causes: readonly string[]): never => {
    throw new FlagValueError(`operator ${operator.name}: ${causes.join('; ')}`);
  };
  const { properties, required } = flagSchemasOf(operator);
  // Most schemas would drop a misspelled key in silence.
  const unknown = Object.keys(given).filter((key) => !Object.hasOwn(properties, key));
  if (unknown.length > 0) refuse(unknown.map((key) => `${spell(key)} is not one of its flags`));
  const missing = required.filter((key) => given[key] === undefined);
  if (missing.length > 0) refuse(missing.map((key) => `${spell(key)} is required`));
  const result = operator.flags?.['~standard'].validate(given);
  if (result instanceof Promise) {
    result.catch(() => {});
    throw new KubeloopError(`operator ${operator.name}: a check in its flags is async, or threw`);
  }
  if (!result?.issues) return Object.freeze(result?.value);
  return refuse(
    result.issues.map(({ path: [first] = [], message }) => {
      const key = typeof first === 'object' ? first.key : first;
      return key === undefined ? message : `${spell(String(key))}: ${message}`;
    }),
  );
}
