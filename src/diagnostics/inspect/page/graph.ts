import type { Link, Mention, Some, Verdict } from '../reports.js';
import { el, keyed, withAttributes } from './dom.js';
import { firstOf } from './more.js';
import { keyText, kindText, link, toneOf } from './parts.js';

export type GraphNode = Mention &
  Partial<Verdict> &
  Partial<Pick<Link, 'matches' | 'tracked'>> & { readonly controller?: string };

/** Its items have the least healthy first. */
export interface Side extends Some<GraphNode> {
  readonly title: string;
  /** What to say if it is empty. */
  readonly none: string;
}

const maxNodes = 6;

/** What flows into the object on its left, and out of it on its right. The style sheet draws the arrows. */
export function graph(id: string, left: Side, centre: GraphNode, right: Side): HTMLElement {
  const arrows = `${left.total > 0 ? '.from' : ''}${right.total > 0 ? '.to' : ''}`;
  return withAttributes(
    el(
      'div.graph',
      el('h3.in', left.title),
      column(id, left, 'in'),
      // It is the object that the page shows already.
      el(`div.centre${arrows}`, node(centre, false)),
      el('h3.out', right.title),
      column(id, right, 'out'),
    ),
    { role: 'group', 'aria-label': `What ${centre.text} reads and writes`, 'data-key': 'graph' },
  );
}

function column(id: string, side: Side, direction: 'in' | 'out'): HTMLElement {
  const [nodes, more] = firstOf(`${id} ${side.title}`, side, maxNodes);
  const edges = nodes.map((it) =>
    keyed(
      `${it.controller} ${it.text}`,
      el(`div.edge.${toneOf(it.health)}${it.tracked === false ? '.loose' : ''}`, node(it)),
    ),
  );
  const rest = more && el('div.edge.none', more);
  return el(`div.nodes.${direction}`, side.total > 0 ? [edges, rest] : el('span.faint', side.none));
}

function node(item: GraphNode, isLink = true): HTMLElement {
  const { text, object, health, matches, controller } = item;
  const head = object
    ? [kindText(object), isLink && controller && ` · ${controller}`]
    : matches && [matches.total, ' selected'];
  return link(
    { text, object: isLink ? object : undefined, controller },
    `.node.${toneOf(health)}${health === 'NotFound' ? '.absent' : ''}`,
    el('small', el('span', head), el('span.state', health)),
    el('b', object ? keyText(object) : text),
  );
}
