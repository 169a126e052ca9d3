// Whether stored objects fit a schema that is not installed yet.

import { CustomResourceDefinition, type JSONSchemaProps } from '../../api/apiextensions/v1.js';
import { apiErrorOf, isInvalid, isTooLarge } from '../../client/errors.js';
import type { Client } from '../../client/types.js';
import { schemaOf, type SchemaChange } from '../../deploy/crd-changes.js';
import type { UnknownObject } from '../../objects/types.js';
import { coerce, type JsonSchema } from '../../testing/fake/schema/structural.js';
import { validateValue } from '../../testing/fake/schema/validate.js';

export interface Judged {
  /** The fields that the new schema would drop. */
  readonly lost: readonly string[];
  /** What the new schema refuses, and the old one did not. */
  readonly refused: readonly string[];
  /** The object as the new schema would keep it. */
  readonly kept: unknown;
}

/** Judges an object by all of a schema but its CEL rules. */
export function judge(object: UnknownObject, { from, to }: SchemaChange): Judged {
  const [before, after] = [from, to].map((version) => {
    const schema = schemaOf(version) as JsonSchema;
    const unknown: string[] = [];
    const kept = coerce(schema, object, '', { unknown });
    const errors = validateValue(schema, kept, '').map((it) => `${it.field}: ${it.message}`);
    return { unknown, kept, errors };
  });
  return {
    lost: after!.unknown.filter((it) => !before!.unknown.includes(it)),
    refused: after!.errors.filter((it) => !before!.errors.includes(it)),
    kept: after!.kept,
  };
}

/**
 * What each object's CEL rules refuse. A server checks a CRD's defaults against its rules, so the
 * objects are sent as the default of a CRD in a dry run, and nothing is stored.
 */
export async function brokenRules(
  client: Client,
  schema: JSONSchemaProps,
  objects: readonly unknown[],
): Promise<string[][]> {
  if (objects.length === 0) return [];
  try {
    await client.create(CustomResourceDefinition, crdWithDefault(schema, objects), {
      dryRun: true,
    });
    return objects.map(() => []);
  } catch (error) {
    const causes = isInvalid(error) ? apiErrorOf(error)!.causes : [];
    const broken = objects.map((): string[] => []);
    const areAboutObjects = causes.every(({ field = '', message = '' }) => {
      const [, index, path] = /\[objects\]\.default\[(\d+)\]\.?(.*)/.exec(field) ?? [];
      const isVerdict = index !== undefined && !/cost budget/.test(message);
      return isVerdict && broken[Number(index)]!.push(path ? `${path}: ${message}` : message);
    });
    if (causes.length > 0 && areAboutObjects) return broken;
    // The server's limits on a request and on the cost of its rules cover all the objects together.
    if (objects.length === 1 || !(isInvalid(error) || isTooLarge(error))) throw error;
    const half = objects.length >> 1;
    return [
      ...(await brokenRules(client, schema, objects.slice(0, half))),
      ...(await brokenRules(client, schema, objects.slice(half))),
    ];
  }
}

function crdWithDefault(schema: JSONSchemaProps, objects: readonly unknown[]) {
  const items = { ...schema, 'x-kubernetes-embedded-resource': true };
  const values = (objects as UnknownObject[]).map((it) => {
    const { name, generateName } = it.metadata;
    return { ...it, metadata: { name, generateName } };
  });
  const properties = {
    objects: { type: 'array', maxItems: objects.length, items, default: values },
  };
  const version = { name: 'v1', served: true, storage: true };
  return {
    metadata: { name: 'checks.dry-run.kubeloop.dev' },
    spec: {
      group: 'dry-run.kubeloop.dev',
      names: { kind: 'Check', plural: 'checks' },
      scope: 'Cluster' as const,
      versions: [{ ...version, schema: { openAPIV3Schema: { type: 'object', properties } } }],
    },
  };
}
