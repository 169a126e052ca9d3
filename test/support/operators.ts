import { createLogger, run, type Client, type Operator, type RunOptions } from 'kubeloop';
import { Namespace } from 'kubeloop/api/core/v1';

/** Runs an operator in the background, and keeps its log. */
export function background(operator: Operator, options: RunOptions) {
  const lines: Record<string, string>[] = [];
  const output = { write: (line: string) => lines.push(JSON.parse(line)) };
  const log = createLogger({ format: 'json', output });
  const controller = new AbortController();
  const running = run(operator, { log, ...options, signal: controller.signal });
  // A failure surfaces in `stop`.
  running.catch(() => {});
  return {
    lines,
    errors: () => lines.filter(({ level }) => level === 'error'),
    stop() {
      controller.abort();
      return running;
    },
  };
}

export async function freshNamespace(client: Client) {
  return (await client.create(Namespace, { metadata: { generateName: 'test-' } })).metadata.name;
}

/** A promise, and the function that resolves it. */
export function gate() {
  let open!: () => void;
  const passed = new Promise<void>((resolve) => (open = resolve));
  return { open, passed };
}
