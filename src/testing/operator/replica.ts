import type { Channel } from '../../client/channel.js';
import type { Cluster } from '../../cluster/cluster.js';
import type { Operator } from '../../runtime/operator.js';
import type { RunOptions } from '../../runtime/options.js';
import { Runtime } from '../../runtime/runtime.js';
import { onAbort, AbortScope } from '../../support/abort.js';
import { KubeloopError } from '../../support/errors.js';
import type { Injector } from '../faults/injector.js';
import type { OperatorRequest } from '../faults/requests.js';
import { Tap, type TapOwner } from '../faults/tap.js';

export interface ReplicaHost {
  readonly injector: Injector;
  onActivity(): void;
  onRequest(request: OperatorRequest): void;
  onWrite(write: OperatorRequest): void;
  /** A fault has killed it. */
  onCrash(): void;
}

/**
 * One instance of an operator, from its start to its stop or crash, with a `Tap` on each of its
 * servers.
 */
export class Replica {
  readonly operator: Operator;
  readonly injector: Injector;
  readonly runtime: Runtime;
  /** The hub, the members of every fleet, and the addresses that providers read. */
  readonly taps = new Map<Cluster, Tap>();
  /** Why it ended, unless that was a clean stop or a crash that was asked for. */
  failure: Error | undefined;
  readonly #stopping = new AbortScope();
  readonly #ended: Promise<void>;
  #hasCrashed = false;

  constructor(operator: Operator, options: RunOptions, host: ReplicaHost) {
    const hasCrashed = (): boolean => this.#hasCrashed;
    const owner: TapOwner = {
      ...host,
      get hasCrashed() {
        return hasCrashed();
      },
      crash: () => {
        if (this.#hasCrashed) return;
        this.#hasCrashed = true;
        host.onCrash();
      },
    };
    const intercept = (channel: Channel, cluster: Cluster): Tap => {
      const tap = new Tap(channel, cluster.name, owner);
      host.injector.clusters.joined(cluster.name);
      this.taps.set(cluster, tap);
      onAbort(cluster.signal, () => this.taps.delete(cluster));
      return tap;
    };
    this.operator = operator;
    this.injector = host.injector;
    this.runtime = new Runtime(operator, { ...options, signal: this.#stopping.signal }, intercept);
    this.#ended = this.runtime.run().catch((error: Error) => {
      if (!this.#hasCrashed) this.failure = error;
    });
  }

  async stop(): Promise<void> {
    if (this.#hasCrashed) return this.kill();
    this.#stopping.abort();
    await this.#ended;
  }

  async kill(): Promise<void> {
    this.#hasCrashed = true;
    // Writes in flight are awaited, so that none reaches the server after the next replica has
    // started.
    const answering = [...this.taps].filter(([{ channel }]) => channel.state.name === 'ready');
    await Promise.all(answering.map(([, tap]) => tap.writesAnswered()));
    this.runtime.kill(new KubeloopError('the operator has crashed'));
    await this.#ended;
  }
}
