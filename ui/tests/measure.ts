// For bench/rows_page.py: how quickly the page answers about one large recording, in ns, and the tab's memory.
import { readFileSync } from "node:fs";
import { openRig, rows } from "./rig";

const rig = await openRig();
const { page } = rig;

/** From an action until the first answer of a route has been drawn. It is timed in the page, to leave the driver out. */
async function answerTime(route: string, action: () => Promise<unknown>) {
  await page.evaluate((wanted) => {
    let start = 0;
    for (const type of ["keydown", "input"])
      addEventListener(type, (event) => (start = event.timeStamp), { once: true, capture: true });
    const observer = new PerformanceObserver((list) => {
      if (!list.getEntries().some(({ name, startTime }) => name.endsWith(wanted) && start && startTime >= start))
        return;
      observer.disconnect();
      requestAnimationFrame(() => (document.body.dataset.took = String(performance.now() - start)));
    });
    delete document.body.dataset.took;
    observer.observe({ type: "resource" });
  }, `api/${route}`);
  await action();
  return 1e6 * Number(await page.locator("body[data-took]").getAttribute("data-took"));
}

async function tabMemory() {
  const { processInfo } = await (await rig.browser.newBrowserCDPSession()).send("SystemInfo.getProcessInfo");
  const peaks = processInfo
    .filter(({ type }) => type === "renderer")
    .map(({ id }) => Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${id}/status`, "utf8"))?.[1]));
  return 1024 * Math.max(...peaks);
}

try {
  const start = performance.now();
  await page.goto(await rig.serve(process.argv[2] ?? ""));
  await rows(page, "Events").first().getByRole("gridcell").first().waitFor({ state: "attached" });
  const first = 1e6 * (performance.now() - start);
  await page.waitForTimeout(1000);
  await page.getByRole("region", { name: "Timeline" }).focus();
  const zooms = [];
  for (let step = 0; step < 36; step++) zooms.push(await answerTime("chart", () => page.keyboard.press("w")));
  const filter = await answerTime("events", () => page.getByRole("textbox", { name: "Filter" }).fill("0x1234"));
  console.log(JSON.stringify({ first, zoom: Math.max(...zooms), filter, memory: await tabMemory() }));
} finally {
  await rig.close();
}
