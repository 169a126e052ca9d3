import type { Row } from '../../operators/resource-group/tools.js';
import { describeRow, tally, toJson, treeLines } from './format.js';

interface Display {
  /** Shows a state that is not the last. */
  update(rows: readonly Row[]): void;
  finish(rows: readonly Row[]): void;
}

interface DisplayFlags {
  readonly output?: string;
  readonly watch?: boolean;
}

export async function createDisplay({ output, watch }: DisplayFlags): Promise<Display> {
  const { stdout } = process;
  const onTerminal = stdout.isTTY && process.env.TERM !== 'dumb';
  const coloured = onTerminal && !process.env.NO_COLOR;
  const render = (rows: readonly Row[]): string =>
    `${output === 'json' ? toJson(rows, watch ? undefined : 2) : treeLines(rows, coloured).join('\n')}\n`;
  let printed: string | undefined;
  const print = (rows: readonly Row[]): void => {
    const text = render(rows);
    if (text !== printed) stdout.write((printed = text));
  };
  // A container's terminal in a pipeline often has no size, and so no room for a live view.
  if (!onTerminal || !stdout.rows || !stdout.columns || output === 'json')
    return { update: watch ? print : progress(), finish: print };

  const redraw = (await import('log-update')).createLogUpdate(stdout);
  return {
    update(rows) {
      const room = Math.max(stdout.rows - 2, 1);
      const shown = rows.length > room ? rows.filter(({ status }) => status !== 'Current') : rows;
      redraw([...treeLines(shown.slice(0, room), coloured), tally(rows)].join('\n'));
    },
    finish(rows) {
      redraw.clear();
      redraw.done();
      print(rows);
    },
  };
}

/** For a log: a line for each object that is waited for, and for each change. */
function progress(): Display['update'] {
  let printedLines: Set<string> | undefined;
  return (rows) => {
    const leaves = rows.filter(({ summarizes }) => !summarizes);
    const lines = leaves.map(describeRow);
    const news = lines.filter((line, at) =>
      printedLines ? !printedLines.has(line) : leaves[at]!.status !== 'Current',
    );
    printedLines = new Set(lines);
    if (news.length > 0) process.stderr.write(`${news.join('\n')}\n`);
  };
}
