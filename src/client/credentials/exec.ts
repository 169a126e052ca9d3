import { systemClock } from '../../support/clock.js';
import { KubeloopError } from '../../support/errors.js';
import { printable, type Logger } from '../../support/log.js';
import type { Connection, ExecPlugin } from '../connection.js';
import { readLocalFile } from '../local-file.js';
import type { CredentialSource } from './identity.js';

const slowAfter = 5000;
// Renewing a little early keeps a token from expiring on its way to the server.
const renewalMargin = 10_000;

export function execSource(
  plugin: ExecPlugin,
  connection: Connection,
  log: Logger,
): CredentialSource {
  const { tls } = connection;
  const subject = printable(`the exec plugin "${plugin.command}"`);

  return async (signal) => {
    // On demand, since an operator in a cluster has no plugin.
    const [{ isatty }, { runPlugin }, { execInfo, parseAnswer, pluginProblem }] = await Promise.all(
      [import('node:tty'), import('./exec-process.js'), import('./exec-protocol.js')],
    );
    signal.throwIfAborted();
    const problem = pluginProblem(plugin);
    if (problem) throw new KubeloopError(`${subject} ${problem}`);
    const interactive = plugin.interactiveMode !== 'Never' && isatty(0);
    if (plugin.interactiveMode === 'Always' && !interactive) {
      throw new KubeloopError(
        `${subject} has interactiveMode Always, but standard input is not a terminal; run from a terminal or use other credentials`,
      );
    }
    const ca =
      plugin.provideClusterInfo && tls?.caFile
        ? await readLocalFile(tls.caFile, 'certificate authority')
        : tls?.ca;
    const info = execInfo(plugin, connection, { interactive, ca });
    const cancelNotice = systemClock.after(slowAfter, () =>
      log.info({ command: plugin.command }, 'waiting for the exec plugin'),
    );
    const output = await runPlugin(plugin, { subject, info, interactive, signal }).finally(
      cancelNotice,
    );
    const { expiresAt, ...credential } = await parseAnswer(output, plugin.apiVersion, subject);
    // A plugin that caches may return a token that is about to expire. Use that one until it does,
    // or the plugin would run again for every request.
    const staleAt = expiresAt - (expiresAt - Date.now() > 2 * renewalMargin ? renewalMargin : 0);
    return { ...credential, isStale: () => Date.now() >= staleAt };
  };
}
