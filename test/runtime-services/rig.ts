import { connect, createServer, type Socket } from 'node:net';
import { createClient } from 'kubeloop';
import { Namespace, ServiceAccount } from 'kubeloop/api/core/v1';
import { type RealCluster, startCluster } from 'kubeloop/testing';
import { afterAll, beforeAll, onTestFinished } from 'vitest';
import type { ClosableClient } from '../../src/client/types.js';
import { closeServer, listen } from '../../src/support/listen.js';
import { never, recordingLog } from './helpers.js';

/** One real control plane for a file's tests. */
export function useCluster() {
  let namespaces = 0;
  const rig = {
    cluster: undefined as unknown as RealCluster,
    admin: undefined as unknown as ClosableClient,

    async namespace() {
      const name = `test-${namespaces++}`;
      await rig.admin.create(Namespace, { metadata: { name } });
      return name;
    },

    /** The token of a new ServiceAccount, which has no rights. */
    async token(namespace: string, name: string) {
      const account = await rig.admin.create(ServiceAccount, { metadata: { namespace, name } });
      const { status } = await rig.admin.subresource<{ status: { token: string } }>(
        ServiceAccount,
        account,
        'token',
        { body: { spec: {} } },
      );
      return status.token;
    },

    /** A way to the server that can be cut, as by a partition: nothing is refused, nothing arrives. */
    async link() {
      const port = Number(new URL(rig.cluster.connection.server).port);
      const sockets = new Set<Socket>();
      const stalled = new Set<Socket>();
      let cut = false;
      const forward = (from: Socket, to: Socket) => {
        sockets.add(from);
        from.on('data', (chunk) => cut || stalled.has(from) || to.write(chunk));
        from.on('error', () => {}).on('close', () => to.destroy());
      };
      const server = createServer((near) => {
        const far = connect(port, '127.0.0.1');
        forward(near, far);
        forward(far, near);
      });
      const address = await listen(server, '127.0.0.1:0', 'a test link');
      onTestFinished(() => closeServer(server, never));
      return {
        connection: { ...rig.cluster.connection, server: `https://${address}` },
        cut: () => void (cut = true),
        /** Cuts only the connections that are open now. */
        stall: () => sockets.forEach((socket) => stalled.add(socket)),
        mend() {
          sockets.forEach((socket) => socket.destroy());
          cut = false;
        },
      };
    },
  };
  beforeAll(async () => {
    rig.cluster = await startCluster();
    rig.admin = createClient({ connection: rig.cluster.connection, log: recordingLog().log });
  });
  afterAll(async () => {
    rig.admin?.close();
    await rig.cluster?.stop();
  });
  return rig;
}
