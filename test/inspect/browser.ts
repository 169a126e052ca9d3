import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { chromium } from 'playwright-core';
import { afterAll, beforeAll, beforeEach, expect, onTestFinished } from 'vitest';

const executablePath =
  process.env.CHROME_BIN ??
  (process.env.PATH ?? '')
    .split(delimiter)
    .flatMap((folder) =>
      ['chromium', 'chromium-browser', 'google-chrome'].map((it) => join(folder, it)),
    )
    .find((path) => existsSync(path));
const noBrowser = 'there is no chromium or google-chrome on PATH, and CHROME_BIN is not set';

/** Starts one browser for a file's tests. Gives the function that opens a page in it. */
export function useBrowser() {
  if (!executablePath) console.warn(`The inspector's page is not tested: ${noBrowser}`);
  let browser;
  beforeAll(async () => {
    browser =
      executablePath &&
      (await chromium.launch({ executablePath, args: ['--disable-gpu', '--disable-quic'] }));
  });
  afterAll(() => browser?.close());
  beforeEach(({ skip }) => skip(!browser, noBrowser));

  return async (url: string, pageOptions = {}) => {
    const page = await browser.newPage(pageOptions);
    const problems = [];
    onTestFinished(async () => {
      await page.close();
      expect(problems).toEqual([]);
    });
    const { origin } = new URL(url);
    page.on('pageerror', (error) => problems.push(error.message));
    page.on(
      'request',
      (it) => (it.url().startsWith(origin) && it.method() === 'GET') || problems.push(it.url()),
    );
    await page.goto(url);
    const textOf = (selector) =>
      expect.poll(async () => (await page.locator(selector).allTextContents()).join('\n'));
    return { page, textOf };
  };
}
