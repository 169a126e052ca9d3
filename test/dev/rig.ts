import { once } from 'node:events';
import { readdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createClient, defineResource } from 'kubeloop';
import { expect, onTestFinished } from 'vitest';
import { folder, kubeloop } from '../support/command.js';

export const names = { group: 'example.com', version: 'v1', kind: 'Note', plural: 'notes' };
export const Note = defineResource({ ...names, scope: 'Namespaced' });

/** A module whose controller puts `text` in each Note's status. It is valid as .ts and as .js. */
export function operator({ top = '', text = "'one'", resource = '', body = '', more = '' } = {}) {
  return `${top}
import { defineController, defineOperator, defineResource } from 'kubeloop';
import { ConfigMap } from 'kubeloop/api/core/v1';
import { defineConversionWebhook, defineValidatingWebhook } from 'kubeloop/webhook';
import { z } from 'zod';
const shape = { ...${JSON.stringify(names)}, scope: 'Namespaced', spec: z.object({}), status: z.object({ text: z.string() }) };
const Note = defineResource({ ...shape, ${resource} });
const refusal = defineValidatingWebhook({ for: Note, operations: ['CREATE'], validate() { throw new Error('no more notes'); } });
const notes = defineController({ name: 'note', for: Note, uses: [ConfigMap], async reconcile(note, ctx) {
  ${body}
  await ctx.status({ text: ${text} });
} });
export default defineOperator({ name: 'notes', controllers: [notes], ${more} });
`;
}

/** Starts `kubeloop dev` as a shell would, in a process group of its own. */
export function dev(cwd: string, args: string[] = [], env: NodeJS.ProcessEnv = {}) {
  const temporary = folder();
  const { child, output } = kubeloop(['dev', '--inspect-address=127.0.0.1:0', ...args], {
    cwd,
    env: { TMPDIR: temporary, ...env },
    detached: true,
  });
  let seen = 0;
  return {
    child,
    output,
    exited: once(child, 'exit').then(([code]) => code),
    ctrlC: () => process.kill(-child.pid!, 'SIGINT'),
    /** Waits for this on standard error, after the last thing that was waited for. */
    async says(pattern: RegExp) {
      await expect.poll(() => output.stderr.slice(seen), { timeout: 90_000 }).toMatch(pattern);
      const match = pattern.exec(output.stderr.slice(seen))!;
      seen += match.index + match[0].length;
    },
    /** As editors do that never leave a file half written. */
    save(name: string, text: string) {
      writeFileSync(join(cwd, `${name}~`), text);
      renameSync(join(cwd, `${name}~`), join(cwd, name));
    },
    async connect() {
      await expect.poll(() => output.stdout, { timeout: 90_000 }).toContain('KUBECONFIG=');
      const kubeconfig = /KUBECONFIG=(.*)/.exec(output.stdout)![1]!;
      const client = createClient({ kubeconfig });
      onTestFinished(() => client.close());
      return { client, kubeconfig };
    },
    leftovers: () => [...processesWith(`TMPDIR=${temporary}\0`), ...readdirSync(temporary)],
  };
}

function processesWith(variable: string) {
  return readdirSync('/proc').flatMap((pid) => {
    try {
      const isOurs = /^\d/.test(pid) && readFileSync(`/proc/${pid}/environ`).includes(variable);
      return isOurs ? [readFileSync(`/proc/${pid}/cmdline`, 'utf8').slice(0, 200)] : [];
    } catch {
      return [];
    }
  });
}
