import { field } from '../objects/json.js';
import { builtInResource, type Resource } from '../objects/resource.js';
import type { ObjectKey, ObjectRef } from '../objects/types.js';
import { AbortScope, type Signal } from '../support/abort.js';
import type { Logger } from '../support/log.js';
import type { Channel } from './channel.js';
import { isNotFound } from './errors.js';
import type { LogOptions, PodCalls } from './pod-types.js';
import type { PodTarget } from './pods/target.js';
import type { Client } from './types.js';

/** Not the descriptor of `api/core`, which would load all of that group with the client. */
export const podKind: Resource = builtInResource(
  { group: '', version: 'v1', kind: 'Pod', plural: 'pods', scope: 'Namespaced' },
  [],
);

interface PodCallParts {
  readonly channel: Channel;
  readonly log?: Logger;
  /** Aborts when all that is still open must end. */
  lifetime?(this: void): Signal;
  keyOf(this: void, pod: ObjectRef): Promise<ObjectKey>;
  readonly subresource: Client['subresource'];
}

/** The client's calls to Pods. Their protocols are loaded at the first use. */
export function createPodCalls(parts: PodCallParts): PodCalls {
  const { channel, log, lifetime, keyOf } = parts;
  const targetOf = async (
    pod: ObjectRef,
    subresource: string,
    signal: AbortSignal | undefined,
  ): Promise<PodTarget> => {
    const key = await keyOf(pod);
    const scope = new AbortScope(lifetime?.(), signal);
    return { channel, kind: podKind, key, subresource, scope, log };
  };

  async function read(pod: ObjectRef, options: LogOptions): Promise<string> {
    const { readLog } = await import('./pods/logs.js');
    const target = await targetOf(pod, 'log', options.signal);
    return readLog(target, options).finally(() => target.scope.release());
  }

  async function* follow(pod: ObjectRef, options: LogOptions): AsyncIterable<string> {
    const { followLog } = await import('./pods/logs.js');
    const target = await targetOf(pod, 'log', options.signal);
    try {
      yield* followLog(target, options);
    } finally {
      target.scope.release();
    }
  }

  return {
    async exec(pod, command, options = {}) {
      const { exec } = await import('./pods/exec.js');
      const target = await targetOf(pod, 'exec', options.signal);
      return exec(target, command, options).finally(() => target.scope.release());
    },
    logs: (pod: ObjectRef, options: LogOptions & { follow?: boolean } = {}) =>
      (options.follow ? follow(pod, options) : read(pod, options)) as never,
    async portForward(pod, port, options = {}) {
      const { portForward } = await import('./pods/port-forward.js');
      const target = await targetOf(pod, 'portforward', options.signal);
      return portForward(target, port).catch((error: unknown) => {
        target.scope.abort(error);
        throw error;
      });
    },
    async evict(pod, { dryRun, gracePeriodSeconds, signal } = {}) {
      const metadata = await keyOf(pod);
      const uid = field(field(pod, 'metadata'), 'uid');
      const deleteOptions = { gracePeriodSeconds, preconditions: uid ? { uid } : undefined };
      const body = { apiVersion: 'policy/v1', kind: 'Eviction', metadata, deleteOptions };
      try {
        await parts.subresource(podKind, metadata, 'eviction', { body, dryRun, signal });
        return true;
      } catch (error) {
        if (isNotFound(error)) return false;
        throw error;
      }
    },
  };
}
