/*
 * Brings the page in line with a new drawing by changing only what differs. An element that stays
 * keeps its focus, its selected text and its scroll position, and a click on it is not lost.
 *
 * Siblings are matched by `data-key`, or else by their tag, their address and their order. An element
 * with `data-history` holds nothing that can go out of date, and so stays, even after the drawing has
 * dropped it, for as long as the reader uses it.
 */

const focusable = 'a[href], button';

export function patch(part: Element, drawn: readonly Node[]): void {
  const focused = part.contains(document.activeElement) ? document.activeElement! : undefined;
  const place = focused && [...part.querySelectorAll(focusable)].indexOf(focused);
  const scrollers = [part, ...part.querySelectorAll('.scroll')].filter((it) =>
    it.matches('.scroll'),
  );
  const restores = scrollers.map(holdPosition);
  patchChildren(part, drawn);
  for (const restore of restores) restore();
  if (!focused || focused.isConnected) return;
  const others = [...part.querySelectorAll<HTMLElement>(focusable)];
  (others[place!] ?? others.at(-1) ?? part.closest<HTMLElement>('[tabindex]'))?.focus({
    preventScroll: true,
  });
}

/** New rows must not push away the one that is being read. Gives the function that scrolls it back. */
function holdPosition(scroller: Element): () => void {
  const rows = [...scroller.querySelectorAll('[data-history], .row')].filter((it) =>
    isInView(it, scroller),
  );
  const anchor = rows.find(isHeld) ?? (scroller.scrollTop > 0 ? rows[0] : undefined);
  if (!anchor) return () => {};
  const offsetOf = (): number =>
    anchor.getBoundingClientRect().top - scroller.getBoundingClientRect().top;
  const offset = offsetOf();
  return () => {
    const moved = anchor.isConnected ? offsetOf() - offset : 0;
    if (moved !== 0) scroller.scrollTop += moved;
  };
}

function patchChildren(parent: Element, drawn: readonly Node[]): void {
  const unused = byKey([...parent.childNodes]);
  const wanted = [...byKey(drawn)].map(([key, node]) => {
    const known = unused.get(key);
    unused.delete(key);
    return known ? patchNode(known, node) : node;
  });
  const kept = new Set([...unused.values()].filter(isInUse));
  for (const node of unused.values()) if (!kept.has(node)) parent.removeChild(node);
  let next: Node | null = parent.firstChild;
  for (const node of wanted) {
    // A kept node stays after the new ones, and before those that followed it.
    if (node.parentNode === parent) while (next && kept.has(next)) next = next.nextSibling;
    // Moving a node takes its focus and selection away, so the others move around it.
    if (node === next || (node.parentNode === parent && isHeld(node))) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function patchNode(known: Node, drawn: Node): Node {
  if (known.isEqualNode(drawn)) return known;
  if (known instanceof Element && drawn instanceof Element) {
    for (const name of known.getAttributeNames())
      if (!drawn.hasAttribute(name)) known.removeAttribute(name);
    for (const { name, value } of drawn.attributes)
      if (known.getAttribute(name) !== value) known.setAttribute(name, value);
    patchChildren(known, [...drawn.childNodes]);
  } else known.nodeValue = drawn.nodeValue;
  return known;
}

function byKey(nodes: readonly Node[]): Map<string, Node> {
  const counts = new Map<string, number>();
  return new Map(
    nodes.map((node) => {
      const own =
        node instanceof Element && (node.getAttribute('data-key') ?? node.getAttribute('href'));
      const key = `${node.nodeName} ${own || ''}`;
      counts.set(key, (counts.get(key) ?? 0) + 1);
      return [`${counts.get(key)} ${key}`, node];
    }),
  );
}

function isHeld(node: Node): boolean {
  const selection = getSelection();
  const ends = selection?.isCollapsed === false ? [selection.anchorNode, selection.focusNode] : [];
  return [document.activeElement, ...ends].some((it) => node.contains(it));
}

function isInUse(node: Node): boolean {
  if (!(node instanceof Element) || !node.hasAttribute('data-history')) return false;
  if (isHeld(node)) return true;
  const scroller = node.closest('.scroll');
  const isRead = scroller !== null && (scroller.scrollTop > 0 || isHeld(scroller));
  return isRead && isInView(node, scroller);
}

function isInView(row: Element, scroller: Element): boolean {
  const [own, view] = [row.getBoundingClientRect(), scroller.getBoundingClientRect()];
  return own.bottom > view.top && own.top < view.bottom;
}
