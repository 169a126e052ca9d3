import { createServer } from 'node:net';
import { closeServer, listen } from '../support/listen.js';

/** A port that is held for a server which will start later. */
export interface Reservation {
  readonly address: string;
  readonly port: number;
  /** Calling it again does nothing. */
  release(): Promise<void>;
}

/** `purpose` completes "cannot serve ...". */
export async function reservePort(wanted: string, purpose: string): Promise<Reservation> {
  const server = createServer((socket) => socket.destroy());
  const address = await listen(server, wanted, purpose);
  return {
    address,
    port: Number(address.split(':').at(-1)),
    release: () => closeServer(server, AbortSignal.abort()),
  };
}

/** A loopback port that was free a moment ago. */
export async function freePort(): Promise<number> {
  const reservation = await reservePort('127.0.0.1:0', 'a test cluster');
  await reservation.release();
  return reservation.port;
}
