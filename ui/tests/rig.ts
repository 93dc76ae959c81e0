// A real `dowse ui` with folders of its own, and Chromium. DOWSE and CHROMIUM name the programs.
import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { chromium, type Page } from "playwright-core";

const QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"];

export function setting(name: string) {
  const value = process.env[name];
  if (!value) throw new Error(`${name} is not set: run this through tests/run.py or bench/run.py`);
  return value;
}

export async function openRig() {
  const folder = mkdtempSync(join(tmpdir(), "dowse-page-"));
  const env = { ...process.env, XDG_STATE_HOME: folder, XDG_CONFIG_HOME: folder };
  const children: ChildProcessWithoutNullStreams[] = [];
  const browser = await chromium.launch({ executablePath: setting("CHROMIUM"), args: QUIET });
  const page = await browser.newPage({ viewport: { width: 1280, height: 800 } });
  page.setDefaultTimeout(60_000);
  /** Script errors, and whatever the CSP refused. */
  const complaints: string[] = [];
  page.on("pageerror", (error) => complaints.push(error.stack ?? error.message));
  page.on("console", (message) => {
    // Chromium itself tries a style attribute when coloured text in an editor is typed over, and does without it.
    const isOwnEditing = /^Applying inline style.*unsafe-hashes/.test(message.text());
    if (/Content Security|Trusted/.test(message.text()) && !isOwnEditing) complaints.push(message.text());
  });

  function start(program: string, ...words: string[]) {
    const child = spawn(program, words, { cwd: folder, env });
    children.push(child);
    child.stdout.setEncoding("utf8");
    child.stderr.pipe(process.stderr);
    return child;
  }

  async function serve(...words: string[]) {
    const [line] = await once(start(setting("DOWSE"), "ui", "--no-browser", ...words).stdout, "data");
    return String(line).trim();
  }

  async function close() {
    await stopRecording(page).catch(() => undefined);
    await browser.close();
    for (const child of children) child.kill("SIGKILL");
    rmSync(folder, { recursive: true, force: true, maxRetries: 3 });
  }

  return { folder, browser, page, complaints, start, serve, close };
}

export const button = (page: Page, name: string | RegExp) => page.getByRole("button", { name, exact: true });
export const tab = (page: Page, name: string | RegExp) => page.getByRole("tab", { name, exact: true });
export const rows = (page: Page, grid: string) =>
  page.getByRole("grid", { name: grid }).locator("[role=row]:not(.head)");

export async function stopRecording(page: Page) {
  if (await button(page, "Stop").isVisible()) await button(page, "Stop").click();
  await button(page, "Record").waitFor();
}

/** Waits until the table of events holds the answer to the present question, and this many. */
export async function awaitEvents(page: Page, count: number | string) {
  await page
    .getByTestId("event-count")
    .and(page.locator(":not([aria-busy=true])"))
    .filter({ hasText: new RegExp(`^${count} events?( of|$)`) })
    .waitFor();
}
