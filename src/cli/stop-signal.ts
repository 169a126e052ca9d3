/** npm and npx pass on a Ctrl-C that the terminal has already sent to their child. */
const duplicateSignalMs = 500;

/** Aborts at the first SIGTERM, SIGINT or SIGHUP. A second SIGTERM or SIGINT ends the process. */
export function stopSignal(): AbortSignal {
  const controller = new AbortController();
  let first: { name: string; time: number } | undefined;
  const isUnderNpm = /\bkubeloop\b|cli\/main\.js/.test(process.env.npm_lifecycle_script ?? '');
  const stop = (name: string): void => {
    const isEcho =
      isUnderNpm && name === first?.name && performance.now() - first.time < duplicateSignalMs;
    if (first && !isEcho) process.exit(1);
    first ??= { name, time: performance.now() };
    controller.abort();
  };
  process.on('SIGTERM', stop).on('SIGINT', stop);
  process.on('SIGHUP', () => {
    // An operator's module may handle SIGHUP itself, and then it does not mean stop.
    if (process.listenerCount('SIGHUP') === 1) controller.abort();
  });
  onNpmStopped(() => controller.abort());
  return controller.signal;
}

/**
 * npm sends SIGTERM to the shell that started this process, and some shells exit without passing it
 * on. So a change of the parent process counts as a request to stop.
 */
function onNpmStopped(action: () => void): void {
  const inForeground = /^"?(?:kubeloop|node \S*cli\/main\.js)\b[^&]*$/;
  if (!inForeground.test(process.env.npm_lifecycle_script ?? '')) return;
  const shell = process.ppid;
  setInterval(() => process.ppid !== shell && action(), 250).unref();
}
