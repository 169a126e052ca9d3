// The process of one workload: runs it, sends its figures to the parent, and cleans up after it.
import { figureOf, tableOf } from './figures.js';

const [file, scale] = [process.argv[2], Number(process.argv[3])];
const cleanups = [];
const send = (message) => new Promise((resolve) => process.send(message, resolve));

const bench = {
  scale,
  options: JSON.parse(process.argv[4]),
  size: (full, least = 1) => Math.max(least, Math.round(full * scale)),
  report: (...args) => void send({ figure: figureOf(scale === 1, ...args) }),
  table: (table) => void send({ table: tableOf(table) }),
  note: (note) => void send({ note }),
  defer: (cleanup) => void cleanups.push(cleanup),
};

const interrupted = new Promise((_, reject) => {
  for (const event of ['SIGINT', 'SIGTERM', 'disconnect'])
    process.once(event, () => reject(new Error('interrupted')));
});

async function attempt(step) {
  try {
    await step();
  } catch (error) {
    console.error(error);
    process.exitCode = 1;
    await send({ error: String(error?.message ?? error) });
  }
}

await attempt(async () => {
  const { default: workload, description } = await import(file);
  await send({ description });
  await Promise.race([workload(bench), interrupted]);
});
while (cleanups.length > 0) await attempt(cleanups.pop());
await send({});
process.exit();
