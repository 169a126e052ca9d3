// The parts of Kubernetes that need nodes, which local clusters lack.
import { access } from 'node:fs/promises';
import { fileURLToPath } from 'node:url';
import { abortable } from '../../support/abort.js';
import { KubeloopError } from '../../support/errors.js';
import { failureLineOf, type Supervisor } from '../../testing/control-plane/supervisor.js';
import type { StandInImage } from '../../testing/node/container.js';
import { storageStandIns, type StorageStandIns } from '../../testing/storage/stand-ins.js';
import { images } from './tenant.js';

/** The script of the `kubeloop` command that is running. */
export const mainScript = fileURLToPath(new URL('../main.js', import.meta.url));

/** The volumes and the populator's programs are the supervisor's, so they end with the demo. */
export function hubStandIns(supervisor: Supervisor, binder: boolean): StorageStandIns {
  return storageStandIns({
    folder: supervisor.folder,
    binder,
    images: {
      [images.populator]: thisCommand(supervisor),
      [images.importer]: ({ args }) => Promise.all(args.map((file) => access(file))),
    },
  });
}

function thisCommand(supervisor: Supervisor): StandInImage {
  let started = 0;
  return async ({ args, env, signal }) => {
    const variables = { ...env, PATH: process.env.PATH };
    const name = `kubeloop-${++started}`;
    const program = supervisor.run(name, process.execPath, [mainScript, ...args], variables);
    if ((await abortable(program.ended, signal)) !== 0)
      throw new KubeloopError(await failureLineOf(program));
  };
}
