/*
 * The in-memory API server. A request passes through these folders, in a real server's order:
 * - `http/` finds the kind and the verb, and parses the body and the options.
 * - `verbs/` carries the verb out. It decodes and defaults (`schema/`), patches (`patch/`), tracks
 *   managedFields (`fields/`), calls webhooks (`admission/`) and applies the kind's rules
 *   (`kinds/`).
 * - `model/store.ts` stores the result under a new revision, and tells watches and `controllers/`.
 *
 * What it implements must behave as in kube-apiserver. The tests in `test/fake` compare the two.
 */
import type { IncomingMessage, ServerResponse } from 'node:http';
import { formatPlural, isResource, type Resource } from '../../objects/resource.js';
import { AbortScope } from '../../support/abort.js';
import { KubeloopError } from '../../support/errors.js';
import { observeDefinitions } from './controllers/definitions.js';
import { builtInControllers, type FakeController } from './controllers/index.js';
import { Worker } from './controllers/worker.js';
import { serve } from './http/router.js';
import type { Cluster } from './kinds/call.js';
import { Catalog } from './kinds/catalog.js';
import { customKinds } from './kinds/custom.js';
import { permanentNamespaces } from './kinds/namespaces.js';
import type { FakeFeatureGates } from './model/kind.js';
import { Store } from './model/store.js';
import { create } from './verbs/create.js';

interface FakeServerOptions {
  readonly kinds?: readonly Resource[];
  readonly featureGates?: FakeFeatureGates;
  readonly controllers?: readonly FakeController[];
}

const gateNames = ['AnyVolumeDataSource', 'CrossNamespaceVolumeDataSource', 'WatchList'];

/** An in-memory API server without a listener of its own. */
export class FakeServer {
  readonly #lifetime = new AbortScope();
  readonly #cluster: Cluster;
  readonly #worker: Worker;

  private constructor(store: Store) {
    this.#cluster = { store, catalog: new Catalog(), signal: this.#lifetime.signal, gates: {} };
    this.#worker = new Worker(this.#cluster);
  }

  static async create(options: FakeServerOptions = {}, store = new Store()): Promise<FakeServer> {
    const server = new FakeServer(store);
    server.setFeatureGates(options.featureGates ?? {});
    server.#serveKinds(options.kinds ?? []);
    server.#startControllers(
      options.controllers ?? (Object.keys(builtInControllers) as FakeController[]),
    );
    await server.#createNamespaces();
    return server;
  }

  get cluster(): Cluster {
    return this.#cluster;
  }

  /** Answers a request. `url` is its path and query, less any prefix under which this is mounted. */
  handle(request: IncomingMessage, response: ServerResponse, url = request.url ?? '/'): void {
    serve(this.#cluster, request, response, url).catch(() => response.destroy());
  }

  setFeatureGates(gates: FakeFeatureGates): void {
    refuseUnknown('feature gate', Object.keys(gates), gateNames);
    this.#cluster.gates = { ...this.#cluster.gates, ...gates };
  }

  compact(): void {
    this.#cluster.store.compact();
  }

  /** Ends the watches, the controllers and the calls to webhooks. */
  close(): void {
    this.#lifetime.abort(new Error('the cluster has stopped'));
    this.#worker.stop();
    for (const collection of this.#cluster.store.collections()) collection.endWatches();
  }

  #startControllers(names: readonly FakeController[]): void {
    refuseUnknown('controller', names, Object.keys(builtInControllers));
    const { store } = this.#cluster;
    store.observe((change) => observeDefinitions(this.#worker, change));
    for (const name of new Set(names)) store.observe(builtInControllers[name](this.#worker));
  }

  #serveKinds(resources: readonly Resource[]): void {
    const stranger = resources.findIndex((resource) => !isResource(resource));
    if (stranger >= 0)
      throw new KubeloopError(
        `kinds[${stranger}] is not a descriptor; make one with defineResource`,
      );
    const schema = {
      openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true },
    };
    for (const collection of new Set(resources.map(formatPlural))) {
      const all = resources.filter((resource) => formatPlural(resource) === collection);
      const versions = all.map(({ version, subresources = ['status'], crd }, i) => ({
        name: version,
        served: true,
        storage: i === 0,
        schema,
        subresources: {
          status: subresources.includes('status') ? {} : undefined,
          scale: crd?.scale,
        },
      }));
      const { group, scope, kind, plural } = all[0]!;
      this.#cluster.catalog.define(
        collection,
        customKinds({ group, scope, names: { kind, plural }, versions }),
      );
    }
  }

  async #createNamespaces(): Promise<void> {
    const cluster = this.#cluster;
    const kind = cluster.catalog.main('namespaces')!;
    const call = {
      cluster,
      kind,
      namespace: '',
      name: '',
      subresource: '',
      manager: 'kube-apiserver',
      warnings: [],
    };
    for (const name of [...permanentNamespaces, 'kube-node-lease'])
      await create(call, { metadata: { name } });
  }
}

function refuseUnknown(what: string, given: readonly string[], known: readonly string[]): void {
  const unknown = given.find((name) => !known.includes(name));
  if (unknown === undefined) return;
  throw new KubeloopError(
    `the in-memory cluster has no ${what} "${unknown}"; it has ${known.join(', ')}`,
  );
}
