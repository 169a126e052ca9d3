// The other end of `startChild`.
import { pathToFileURL } from 'node:url';
import { usage } from './measure.js';

process.argv.splice(1, 1);
const loading = import(pathToFileURL(process.argv[1]).href);

async function answer({ id, name, args, measure }) {
  try {
    const value = measure ? usage(measure) : await (await loading)[name](...args);
    process.send({ id, value });
  } catch (error) {
    process.send({ id, error: String(error?.stack ?? error) });
  }
}

process.on('message', (question) => void answer(question));
process.on('disconnect', () => process.kill(process.pid, 'SIGTERM'));
// A program, which has no exports to call, ends when its work does.
if (Object.keys(await loading).length === 0) process.channel?.unref();
