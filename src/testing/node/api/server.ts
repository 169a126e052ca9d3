// The part of a kubelet's API to which an API server passes on `log`, `exec` and `portforward`.
import type { IncomingMessage, ServerResponse } from 'node:http';
import { createServer } from 'node:https';
import type { Pod } from '../../../api/core/v1.js';
import { formatKey, type ObjectKey } from '../../../objects/types.js';
import { AbortScope } from '../../../support/abort.js';
import { createAuthority, issueCertificate } from '../../../support/certificates.js';
import { messageOf } from '../../../support/errors.js';
import { closeServer, listen } from '../../../support/listen.js';
import { passUpgrades } from '../../upgrades.js';
import type { PodAnswers } from '../types.js';
import { serveExec } from './exec.js';
import { serveLogs } from './logs.js';
import { servePortForward } from './port-forward.js';
import { Refusal } from './upgrade.js';

export interface KubeletServer {
  readonly port: number;
  /** Tells it how the Pod of this name is now. Calls to one that has stopped running end. */
  setPod(this: void, key: ObjectKey, pod: Pod | undefined): void;
  close(this: void): Promise<void>;
}

interface KnownPod {
  readonly pod: Pod;
  readonly running: AbortScope;
}

export async function startKubeletServer(
  cluster: string,
  answers: PodAnswers,
): Promise<KubeletServer> {
  const pods = new Map<string, KnownPod>();
  const handle = (request: IncomingMessage, response: ServerResponse): void => {
    serve(request, response, { cluster, answers, pods }).catch((error: unknown) => {
      if (response.headersSent) return void response.destroy();
      response.writeHead(error instanceof Refusal ? error.code : 500).end(messageOf(error));
    });
  };
  // An API server does not check a kubelet's certificate, unless it is given an authority.
  const { certificate, key } = await issueCertificate(
    await createAuthority({ commonName: 'kubeloop stand-in kubelet' }),
    { commonName: 'kubelet', hosts: ['127.0.0.1'], usage: 'server' },
  );
  const server = passUpgrades(createServer({ cert: certificate, key }, handle), handle);
  const address = await listen(server, '127.0.0.1:0', 'a stand-in kubelet');
  return {
    port: Number(address.split(':')[1]),
    setPod(key, pod) {
      const known = pods.get(formatKey(key));
      const isRunning = pod?.status?.containerStatuses?.[0]?.state?.running !== undefined;
      const goesOn = isRunning && known?.pod.metadata.uid === pod?.metadata.uid;
      if (!goesOn) known?.running.abort();
      if (!pod) return void pods.delete(formatKey(key));
      const running = known && !known.running.aborted ? known.running : new AbortScope();
      if (!isRunning) running.abort();
      pods.set(formatKey(key), { pod, running });
    },
    close: () => closeServer(server, AbortSignal.abort()),
  };
}

async function serve(
  request: IncomingMessage,
  response: ServerResponse,
  node: { cluster: string; answers: PodAnswers; pods: ReadonlyMap<string, KnownPod> },
): Promise<void> {
  const { cluster, answers, pods } = node;
  const { pathname, searchParams: query } = new URL(request.url!, 'https://kubelet');
  const [, route, namespace, name = '', container = ''] = pathname.split('/');
  const known = pods.get(formatKey({ namespace, name }));
  if (!known) throw new Refusal(404, `pod "${name}" does not exist`);
  const { pod, running } = known;
  const isLog = route === 'containerLogs';
  if (isLog && pod.status?.phase === 'Pending') {
    const cause = `container "${container}" in pod "${name}" is waiting to start: ContainerCreating`;
    throw new Refusal(400, cause);
  }
  if (!isLog && running.aborted) throw new Refusal(500, `container not found ("${container}")`);

  const scope = new AbortScope(running);
  const leave = (): void => scope.abort();
  request.socket.once('close', leave);
  const call = { pod, cluster, container, signal: scope.signal };
  try {
    if (isLog) await serveLogs(response, query, call, answers.logs);
    else if (route === 'exec') await serveExec(request, query, call, answers.exec);
    else if (route === 'portForward')
      await servePortForward(request, query, call, answers.portForward);
    else throw new Refusal(501, `the stand-in kubelet does not serve /${route}`);
  } finally {
    request.socket.off('close', leave);
    scope.abort();
  }
}
