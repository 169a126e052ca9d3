import { createClient, resolveConnection, type ConnectOptions } from '../../client/client.js';
import type { Connection } from '../../client/connection.js';
import { connectionOf } from '../../client/kubeconfig/context.js';
import { loadKubeconfig } from '../../client/kubeconfig/files.js';
import type { Client, ClosableClient } from '../../client/types.js';
import { crdsOf } from '../../deploy/crds.js';
import { Host } from '../../operators/federation/tools.js';
import type { FlagValues } from '../go-flags.js';
import type { commonFlags } from './flags.js';
import { note, print, warnings } from './output.js';

/** The clusters of one command, as its flags and the kubeconfig give them. */
export class Connections {
  readonly host: Host;
  readonly kubeconfig: string | undefined;
  /** The host's context, if the flags name one. */
  readonly context: string | undefined;
  readonly #clients: ClosableClient[] = [];

  constructor(flags: FlagValues<typeof commonFlags>) {
    this.kubeconfig = flags.kubeconfig || undefined;
    this.context = flags['host-cluster-context'] || undefined;
    const source = { kubeconfig: this.kubeconfig, context: this.context };
    const dryRun = flags['dry-run'];
    this.host = new Host({
      client: this.#connect(source),
      namespace: flags['kubefed-namespace'],
      dryRun,
      progress: {
        changed({ subject, verb, cluster }) {
          const where = cluster ? ` in cluster "${cluster}"` : '';
          print(`${subject} ${verb}${where}${dryRun ? ' (dry run)' : ''}`);
        },
        skipped: note,
        warning: (message) => note(`warning: ${message}`),
      },
      connect: (options) => this.#connect(options),
      defaultNamespace: async () => (await resolveConnection(source)).namespace ?? 'default',
      crdOf: (kind) => crdsOf([kind])[0]!,
    });
  }

  /** The connection of another context in the same kubeconfig. */
  async loadContext(context: string): Promise<Connection> {
    return connectionOf(await loadKubeconfig({ kubeconfig: this.kubeconfig }), context);
  }

  close(): void {
    for (const client of this.#clients) client.close();
  }

  #connect(options: ConnectOptions): Client {
    const client = createClient({ ...options, log: warnings });
    this.#clients.push(client);
    return client;
  }
}
