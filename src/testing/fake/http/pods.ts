// The subresources of a Pod. Those about its containers go to the kubelet that its Node names.
import type { IncomingMessage, ServerResponse } from 'node:http';
import { request as send } from 'node:https';
import type { Duplex } from 'node:stream';
import { text } from 'node:stream/consumers';
import { field, valueAt } from '../../../objects/json.js';
import type { Call } from '../kinds/call.js';
import { listOf, type Doc } from '../model/document.js';
import {
  badRequest,
  methodNotAllowed,
  notFound,
  StatusError,
  unclassified,
  unsupported,
} from '../model/status.js';
import { bind, evict, podOf } from '../verbs/pods.js';
import { flag, writeOptions } from './options.js';
import type { Reply } from './reply.js';
import { readObject, type Request } from './request.js';

const streamParameters = { stdin: 'input', stdout: 'output', stderr: 'error', tty: 'tty' };

export function isPodCall({ kind, subresource }: Call): boolean {
  const served = ['binding', 'eviction', 'log', 'exec', 'portforward'];
  return kind.collection === 'pods' && served.includes(subresource);
}

/** Gives `undefined` once a kubelet's reply is being passed on. */
export async function servePodCall(
  call: Call,
  request: Request,
  response: ServerResponse,
): Promise<Reply | undefined> {
  const { subresource, name } = call;
  if (subresource === 'binding' || subresource === 'eviction') {
    if (request.method !== 'POST') throw methodNotAllowed();
    const dryRun = !!writeOptions(request.query, 'CreateOptions').dryRun?.length;
    const verb = subresource === 'binding' ? bind : evict;
    return { code: 201, body: await verb({ ...call, dryRun }, await readObject(request)) };
  }
  const pod = podOf(call);
  const path = kubeletPath(call, pod, request.query);
  const node = field(pod.spec, 'nodeName') as string | undefined;
  if (!node && subresource === 'log') return { code: 204, body: '' };
  if (!node) throw badRequest(`pod ${name} does not have a host assigned`);
  if (subresource !== 'log' && !request.headers.upgrade)
    throw badRequest('Upgrade request required');
  await relay(request, response, kubeletPort(call, node), path);
  return undefined;
}

function kubeletPath(
  { subresource, namespace, name }: Call,
  pod: Doc,
  given: URLSearchParams,
): string {
  if (subresource === 'portforward') {
    const ports = given.getAll('ports').join();
    return `/portForward/${namespace}/${name}${ports && `?port=${encodeURIComponent(ports)}`}`;
  }
  const at = `${namespace}/${name}/${containerOf(pod, given.get('container'))}`;
  if (subresource === 'log') return `/containerLogs/${at}?${given.toString()}`;
  const query = new URLSearchParams();
  for (const word of given.getAll('command')) query.append('command', word);
  for (const [ours, theirs] of Object.entries(streamParameters))
    if (flag(given, ours)) query.set(theirs, '1');
  return `/exec/${at}?${query.toString()}`;
}

function containerOf({ metadata, spec }: Doc, asked: string | null): string {
  const namesOf = (list: string): string[] =>
    listOf(field(spec, list)).map((it) => it.name as string);
  const [main, all] = [namesOf('containers'), ['initContainers', 'containers'].flatMap(namesOf)];
  if (!asked && main.length === 1) return main[0]!;
  if (asked && all.includes(asked)) return asked;
  throw badRequest(
    asked
      ? `container ${asked} is not valid for pod ${metadata.name}`
      : `a container name must be specified for pod ${metadata.name}, choose one of: [${all.join(' ')}]`,
  );
}

function kubeletPort({ cluster }: Call, name: string): number {
  const node = cluster.store.collection('nodes').get('', name);
  if (!node) throw notFound({ group: '', plural: 'nodes' }, name);
  const isLocal = listOf(field(node.status, 'addresses')).some((it) => it.address === '127.0.0.1');
  const port = valueAt(node, ['status', 'daemonEndpoints', 'kubeletEndpoint', 'Port']);
  if (isLocal && port) return port as number;
  throw unsupported('a kubelet that is not on 127.0.0.1, as that of workloadStandIns() is');
}

function relay(
  { method, headers }: Request,
  response: ServerResponse,
  port: number,
  path: string,
): Promise<void> {
  return new Promise((resolve, reject) => {
    // Like a real server by default, it does not check a kubelet's certificate.
    const target = { host: '127.0.0.1', port, path, agent: false, rejectUnauthorized: false };
    const outgoing = send({ ...target, method, headers });
    response.once('close', () => outgoing.destroy());
    outgoing.on('error', (error) =>
      reject(unclassified(`error dialing backend: ${error.message}`)),
    );
    outgoing.once('response', (reply) => {
      const code = reply.statusCode!;
      if (code >= 300) {
        const refused = (message: string): void =>
          reject(new StatusError(code, undefined, message));
        return void text(reply).then(refused, reject);
      }
      response.writeHead(code, { 'content-type': 'text/plain' }).flushHeaders();
      reply.on('error', () => response.destroy()).pipe(response);
      resolve();
    });
    outgoing.once('upgrade', (reply, kubelet, head) => {
      kubelet.unshift(head);
      join(response.socket!, kubelet, reply);
      resolve();
    });
    outgoing.end();
  });
}

function join(caller: Duplex, kubelet: Duplex, { headers }: IncomingMessage): void {
  const lines = Object.entries(headers).map(([name, value]) => `${name}: ${String(value)}\r\n`);
  caller.write(`HTTP/1.1 101 Switching Protocols\r\n${lines.join('')}\r\n`);
  kubelet.on('error', () => caller.destroy());
  caller.once('close', () => kubelet.destroy());
  caller.pipe(kubelet).pipe(caller);
}
