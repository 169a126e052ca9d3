import { valueAt } from '../../objects/json.js';
import { formatGroupKind } from '../../objects/resource.js';
import type { GroupKind } from '../../objects/types.js';
import { formatRequest, isEvent, type OperatorRequest } from '../faults/requests.js';
import type { PlannedFault } from './plans.js';

/** What happened in one run. */
export class Trace {
  readonly steps: string[] = [];
  /** The writes of the operator and of stand-ins. */
  readonly written: OperatorRequest[] = [];
  /** Names that servers generated, with their prefixes. */
  readonly generated = new Map<string, string>();
  /** By `Date.now()`. */
  lastWriteAt = 0;
  readonly #writesInStep = new Map<string, number>();

  note(text: string): void {
    this.steps.push(text);
  }

  beginStep(text: string): void {
    this.#writesInStep.clear();
    this.note(text);
  }

  /** Returns how often this step has seen the same write. */
  recordWrite(write: OperatorRequest, isOperators: boolean): number {
    if (isEvent(write)) return 0;
    const prefix = valueAt(write.body, ['metadata', 'generateName']);
    const isGenerated = typeof prefix === 'string' && !valueAt(write.body, ['metadata', 'name']);
    if (isGenerated && write.name) this.generated.set(write.name, prefix);
    this.lastWriteAt = Date.now();
    this.written.push(write);
    this.note(`  ${isOperators ? '' : 'a stand-in: '}${formatRequest(write)}`);
    const id = formatRequest(isGenerated ? { ...write, name: prefix } : write);
    const count = (this.#writesInStep.get(id) ?? 0) + 1;
    this.#writesInStep.set(id, count);
    return count;
  }

  recordFault(fault: PlannedFault, request: OperatorRequest): void {
    this.note(`fault: ${wordsFor(fault)}: ${formatRequest(request)}`);
  }
}

export function distinctKinds(kinds: readonly GroupKind[]): GroupKind[] {
  const byName = new Map(
    kinds.map(({ group, kind }) => [formatGroupKind({ group, kind }), { group, kind }]),
  );
  return [...byName.keys()].sort().map((name) => byName.get(name)!);
}

function wordsFor(fault: PlannedFault): string {
  switch (fault.type) {
    case 'fail':
      return `the server answers ${fault.code} to`;
    case 'delay':
      return 'a delay of';
    case 'loseReply':
      return 'the reply is lost of';
    case 'crash':
      return 'the operator crashes after';
    case 'dropWatches':
      return 'the watches break before';
    case 'expireWatches':
      return 'the watches expire before';
  }
}
