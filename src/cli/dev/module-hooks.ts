// Module hooks for the operator's process. Node runs them on a thread of their own, so they notice
// that the command has gone even while the user's code is in an endless loop.
import type { InitializeHook, LoadHook } from 'node:module';
import { Socket } from 'node:net';
import { fileURLToPath } from 'node:url';
import { killGroup } from '../../testing/control-plane/process-group.js';
import { parentPipeFd } from './messages.js';

let pipe: Socket;

/** Ends this process, and all that it started, when the command goes away. */
export const initialize: InitializeHook = () => {
  pipe = new Socket({ fd: parentPipeFd });
  pipe.on('error', () => {}).on('close', () => killGroup(process.pid));
  pipe.resume();
};

/** Tells the command of each file that Node imports. */
export const load: LoadHook = (url, context, next) => {
  if (url.startsWith('file:')) pipe.write(`${JSON.stringify(fileURLToPath(url))}\n`);
  return next(url, context);
};
