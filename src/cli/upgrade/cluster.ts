import type { CustomResourceDefinitionVersion } from '../../api/apiextensions/v1.js';
import { createClient, resolveConnection, type ConnectOptions } from '../../client/client.js';
import type { Client } from '../../client/types.js';
import type { Crd } from '../../deploy/crd-changes.js';
import { defineResource, type Resource } from '../../objects/resource.js';
import type { UnknownObject } from '../../objects/types.js';

export interface ClusterFlags extends Pick<ConnectOptions, 'kubeconfig' | 'context'> {}

/** Gives the work a client and the cluster's name for messages, and closes the client afterwards. */
export async function withCluster<T>(
  { kubeconfig, context }: ClusterFlags,
  work: (client: Client, label: string) => Promise<T>,
): Promise<T> {
  const connection = await resolveConnection({ kubeconfig, context });
  const client = createClient({ connection });
  try {
    return await work(client, `the cluster at ${new URL(connection.server).origin}`);
  } finally {
    client.close();
  }
}

export function kindAt(
  { spec }: Crd,
  { name }: CustomResourceDefinitionVersion,
): Resource<UnknownObject> {
  const { group, names, scope } = spec;
  const { kind, plural } = names;
  return defineResource<UnknownObject>({
    group,
    version: name,
    kind,
    plural,
    scope: scope as Resource['scope'],
    external: true,
  });
}

/** Keeps the first lines of a list that may be long, and counts them all. */
export class Sample {
  readonly #lines: string[] = [];
  readonly #limit: number;
  count = 0;

  constructor(limit: number) {
    this.#limit = limit;
  }

  add(line: string): void {
    if (this.count++ < this.#limit) this.#lines.push(line);
  }

  get lines(): string[] {
    const more = this.count - this.#lines.length;
    return more > 0 ? [...this.#lines, `and ${more} more; --all lists them`] : this.#lines;
  }
}

export function sampleFor({ all }: { readonly all?: boolean }): Sample {
  return new Sample(all ? Infinity : 20);
}

export function countOf(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}
