/** Aborts at the first SIGTERM, SIGINT or SIGHUP. The second ends the process. */
export function stopSignal(): AbortSignal {
  const controller = new AbortController();
  const stop = (): void => (controller.signal.aborted ? process.exit(1) : controller.abort());
  process.on('SIGTERM', stop).on('SIGINT', stop);
  // A terminal that closes may send this twice: once itself, and once through its shell.
  process.on('SIGHUP', () => controller.abort());
  return controller.signal;
}
