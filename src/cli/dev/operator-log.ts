import {
  createLogger,
  type LogFields,
  type Logger,
  type LoggerOptions,
} from '../../support/log.js';
import { withUsersFramesOnly } from '../stack.js';

/** What the runtime says at every start and stop, which would bury the user's own lines. */
const routine =
  /^(?:start|stop|serving|watching|registering|conversion webhook|updated current TLS|the caches)/i;

/** The running operator's log, as text for its author. */
export function createOperatorLog(level: LoggerOptions['level']): Logger {
  const write = (line: string): boolean => process.stderr.write(withUsersFramesOnly(line));
  const log = createLogger({
    level,
    format: 'text',
    output: { isTTY: process.stderr.isTTY, write },
  });
  // Controllers and webhooks log through children, which are left as they are.
  const info = (first: LogFields | string, second = ''): void => {
    const [fields, message] = typeof first === 'string' ? [{}, first] : [first, second];
    log[routine.test(message) ? 'debug' : 'info'](fields, message);
  };
  return { ...log, info };
}
