import { connect, createServer, type Socket } from 'node:net';
import { pipeline } from 'node:stream';
import { closeServer, listen } from '../../support/listen.js';

/** A loopback link to a server, which can be broken. */
export interface Relay {
  /** The server's URL by way of the link. */
  readonly url: string;
  /** Ends every connection, and each new one until `heal`. */
  cut(): void;
  heal(): void;
  close(): Promise<void>;
}

export async function startRelay(serverUrl: string): Promise<Relay> {
  const { protocol, hostname, port } = new URL(serverUrl);
  const callers = new Set<Socket>();
  let isCut = false;
  // It listens while it is cut too, so that nothing else can take its port.
  const server = createServer({ noDelay: true }, (caller) => {
    if (isCut) return void caller.destroy();
    callers.add(caller);
    const callee = connect({ host: hostname, port: Number(port), noDelay: true });
    pipeline(caller, callee, caller, () => {});
    caller.once('close', () => {
      callers.delete(caller);
      callee.destroy();
    });
  });
  return {
    url: `${protocol}//${await listen(server, '127.0.0.1:0', 'the link to a member')}`,
    cut() {
      isCut = true;
      for (const caller of callers) caller.destroy();
    },
    heal: () => void (isCut = false),
    close: () => closeServer(server, AbortSignal.abort()),
  };
}
