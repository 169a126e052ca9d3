import { ServerResponse, type IncomingMessage, type RequestListener } from 'node:http';
import type { Server, Socket } from 'node:net';

/** Gives requests for an upgrade to the ordinary handler, which may answer them or take `request.socket`. */
export function passUpgrades<T extends Server>(server: T, handle: RequestListener): T {
  return server.on('upgrade', (request: IncomingMessage, socket: Socket, head: Buffer) => {
    socket.on('error', () => {}).unshift(head);
    const response = new ServerResponse(request);
    response.shouldKeepAlive = false;
    response.assignSocket(socket);
    response.once('finish', () => socket.destroySoon());
    handle(request, response);
  });
}
