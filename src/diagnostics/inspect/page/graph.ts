import type { Link, Mention, Verdict } from '../reports.js';
import { el, svg, withAttributes, type Child } from './dom.js';
import { keyText, kindText, link, toneOf } from './parts.js';

export type GraphNode = Mention &
  Partial<Verdict> &
  Partial<Pick<Link, 'matches' | 'tracked'>> & { readonly controller?: string };

export interface Side {
  readonly title: string;
  /** The least healthy first. */
  readonly nodes: readonly GraphNode[];
  /** How many more there are than the server sent. */
  readonly unsent: number;
}

const maxNodes = 7;
// As in the style sheet.
const rowHeight = 56;
const gap = 56;

/** What flows into the object on its left, and out of it on its right. */
export function graph(left: Side, centre: GraphNode, right: Side): HTMLElement {
  const [ins, outs] = [drawn(left), drawn(right)];
  const rows = Math.max(1, ins.length, outs.length);
  return withAttributes(
    el(
      'div.graph',
      [left.title, '', '', '', right.title].map((title) => el('h3', title)),
      column(ins),
      edges(ins, rows, 'in'),
      el('div.nodes.centre', node(centre)),
      edges(outs, rows, 'out'),
      column(outs),
    ),
    { role: 'group', 'aria-label': `What ${centre.text} reads and writes` },
  );
}

function drawn({ nodes, unsent }: Side): GraphNode[] {
  if (nodes.length <= maxNodes && unsent === 0) return [...nodes];
  const others = nodes.slice(maxNodes - 1);
  const text = `${(others.length + unsent).toLocaleString('en')} more, none less healthy`;
  return [...nodes.slice(0, maxNodes - 1), { text, health: others[0]?.health }];
}

function column(nodes: readonly GraphNode[]): HTMLElement {
  return el('div.nodes', nodes.length > 0 ? nodes.map(node) : el('span.faint', 'nothing'));
}

function node(item: GraphNode): HTMLElement {
  const { text, object, health, message, matches, controller } = item;
  const head = object
    ? kindText(object)
    : matches
      ? `${matches.total.toLocaleString('en')} selected`
      : '';
  const element = link(
    { text, object, controller },
    `.node.${toneOf(health)}${health === 'NotFound' ? '.absent' : ''}`,
    el('small', el('span', head), el('span.state', health)),
    el('b', object ? keyText(object) : text),
  );
  return withAttributes(element, { title: [text, message].filter(Boolean).join('\n') });
}

function edges(nodes: readonly GraphNode[], rows: number, direction: 'in' | 'out'): Child {
  const height = rows * rowHeight;
  const middle = height / 2;
  const arrows = nodes.map(({ health, tracked }, at) => {
    const own = middle + (at - (nodes.length - 1) / 2) * rowHeight;
    const [from, to] = direction === 'in' ? [own, middle] : [middle, own];
    const tip = gap - 7;
    return svg(
      'g',
      { class: `edge ${toneOf(health)}${tracked === false ? ' loose' : ''}` },
      svg('path', { d: `M0 ${from} C${tip / 2} ${from} ${tip / 2} ${to} ${tip} ${to}` }),
      svg('polygon', { points: `${tip},${to - 4} ${gap},${to} ${tip},${to + 4}` }),
    );
  });
  // The least healthy is drawn last, and so colours the arrowhead that they share.
  return svg('svg', { width: gap, height, 'aria-hidden': 'true' }, arrows.reverse());
}
