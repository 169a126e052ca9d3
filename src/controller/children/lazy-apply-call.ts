import { merged, stringifyJson } from '../../objects/json.js';
import type { ApplyCall } from './apply-call.js';
import { desiredObjectIn, intentOf, type ApplyIntent, type DesiredObject } from './apply-plan.js';
import { markFor, referenceTo } from './child-mark.js';
import { appliedAnnotation, withLink } from './ownership.js';
import { digestOf, isRepeated } from './unchanged.js';

/** A call that works out its intent when that is first needed, from the object as it was given. */
export class LazyApplyCall implements ApplyCall {
  readonly context: ApplyCall['context'];
  readonly tracked: ApplyCall['tracked'];
  readonly target: ApplyCall['target'];
  readonly source: ApplyCall['source'];
  readonly options: ApplyCall['options'];
  readonly childSet: ApplyCall['childSet'];
  readonly link: ApplyCall['link'];
  readonly manager: string;
  readonly id: string;
  readonly digest: string;
  readonly #text: string;
  #intent: ApplyIntent | undefined;

  constructor(
    parts: Omit<ApplyCall, 'manager' | 'id' | 'digest' | 'intent'>,
    draft: DesiredObject,
  ) {
    const { context, target, link } = parts;
    this.context = context;
    this.tracked = parts.tracked;
    this.target = target;
    this.source = parts.source;
    this.options = parts.options;
    this.childSet = parts.childSet;
    this.link = link;
    this.manager = context.manager(link !== undefined);
    // `join` gives a flat string. A template literal would keep each of its parts in memory.
    this.id = [target.cluster.name, referenceTo(target.kind, target.key)].join(' ');
    this.#text = stringifyJson(draft);
    this.digest = digestOf(this, this.#text);
    // An object that cannot be applied is refused before anything is read.
    if (!isRepeated(this)) this.#intent = this.#plan();
  }

  get intent(): ApplyIntent {
    return (this.#intent ??= this.#plan());
  }

  #plan(): ApplyIntent {
    const { context, target, options, childSet, link, manager } = this;
    const stated = desiredObjectIn(target.kind, target.key, this.#text);
    if (!childSet || !link) {
      const names = { annotation: appliedAnnotation(context.ownership, manager), mark: undefined };
      return intentOf(target.kind, stated, names, options);
    }
    const { parent, ownership, identity } = childSet;
    const whole = merged(stated, { metadata: withLink(stated.metadata, link, parent, ownership) });
    const mark = { annotation: ownership.mark, value: markFor(identity, target, link === 'none') };
    return intentOf(target.kind, whole, { annotation: ownership.applied, mark }, options);
  }
}
