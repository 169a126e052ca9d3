import { join, resolve } from 'node:path';
import type { PersistentVolumeClaim } from '../../api/core/v1.js';
import type { Controller } from '../../definition/types.js';
import { formatKey } from '../../objects/types.js';
import { defineOperator, type Operator } from '../../runtime/operator.js';
import { KubeloopError } from '../../support/errors.js';
import type { StandInImage } from '../node/container.js';
import { kubelet, type Programs } from '../node/kubelet.js';
import { defaultNode, scheduler } from '../node/scheduler.js';
import { binder } from './binder.js';
import { provisioner, provisionerName } from './provisioner.js';

export interface StorageStandInOptions {
  /** Where the volumes are kept. Removing it is left to the test. */
  readonly folder: string;
  /** What runs in place of each image. A Pod with any other image stays Pending. */
  readonly images?: Readonly<Record<string, StandInImage>>;
  /** Also binds claims, for a cluster with no `persistentvolume-binder-controller`. Default false. */
  readonly binder?: boolean;
  /** The node that the scheduler selects. Default `stand-in`. */
  readonly node?: string;
}

export interface StorageStandIns {
  /** For the `standIns` of `startOperator`, or for `run`. */
  readonly operator: Operator;
  /** For the `provisioner` of a StorageClass. */
  readonly provisioner: string;
  /** The folder, or for a block volume the file, that holds a bound claim's bytes. */
  pathOf(this: void, claim: PersistentVolumeClaim): string;
  /** @internal For `workloadStandIns`, so that a cluster has one scheduler and one kubelet. */
  readonly parts: { node: string; programs: Programs; volumes: readonly Controller[] };
}

/**
 * A provisioner, a scheduler and a kubelet for a cluster that has no nodes.
 *
 * @example
 * ```ts
 * import type { Operator } from 'kubeloop';
 * import { StorageClass } from 'kubeloop/api/storage/v1';
 * import { startOperator, storageStandIns, type TestCluster } from 'kubeloop/testing';
 *
 * declare const operator: Operator;
 * declare const cluster: TestCluster;
 *
 * const storage = storageStandIns({ folder: 'volumes', binder: true });
 * const { provisioner } = storage;
 * await cluster.client.create(StorageClass, { metadata: { name: 'local' }, provisioner });
 * const running = await startOperator(operator, cluster, { standIns: [storage.operator] });
 * await running.settled();
 * await running.stop();
 * ```
 */
export function storageStandIns(options: StorageStandInOptions): StorageStandIns {
  if (!options?.folder) throw new KubeloopError('storageStandIns needs a folder for the volumes');
  const folder = resolve(options.folder);
  const { node = defaultNode, images = {} } = options;
  const programs = { folder, images };
  const volumes = [...provisioner(folder), ...(options.binder ? [binder()] : [])];
  const controllers = [...volumes, scheduler(node), ...kubelet(programs)];
  return {
    parts: { node, programs, volumes },
    operator: defineOperator({ name: 'storage-stand-ins', controllers }),
    provisioner: provisionerName,
    pathOf({ metadata, spec }) {
      if (spec?.volumeName) return join(folder, spec.volumeName);
      throw new KubeloopError(
        `PersistentVolumeClaim ${formatKey(metadata)} has no volume; read it again once it is Bound`,
      );
    },
  };
}
