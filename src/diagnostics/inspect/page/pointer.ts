/** A release can go unseen, as behind a context menu, and the page must not freeze then. */
const maxWaitMs = 3000;
let pressedAt = -Infinity;

addEventListener('pointerdown', () => (pressedAt = performance.now()));
for (const type of ['pointerup', 'pointercancel'])
  addEventListener(type, () => (pressedAt = -Infinity));

/** A redraw between a press and its release could move the target away, and the click would be lost. */
export async function whenReleased(): Promise<void> {
  const isPressed = (): boolean => performance.now() - pressedAt < maxWaitMs;
  while (isPressed()) await new Promise((resolve) => setTimeout(resolve, 50));
}
