// The three demos of Apple's talk on Instruments and DTrace, played on examples/word-game; then the rest of the page.
import assert from "node:assert/strict";
import type { ChildProcessWithoutNullStreams } from "node:child_process";
import { once } from "node:events";
import { copyFileSync, existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, afterEach, test } from "node:test";
import type { Locator, Request } from "playwright-core";
import { awaitEvents, button, openRig, rows, setting, stopRecording, tab } from "./rig";

const rig = await openRig();
const { page } = rig;
const address = await rig.serve();
const gameName = `game${process.pid}`;
const gamePath = join(rig.folder, gameName);
const sheet = page.getByRole("dialog");
const filter = page.getByRole("textbox", { name: "Filter" });

after(rig.close);
afterEach(async () => {
  await page.keyboard.press("Escape");
  assert.deepEqual(rig.complaints.splice(0), []);
});

function installGame(build: "buggy" | "fixed") {
  rmSync(gamePath, { force: true });
  copyFileSync(join(setting("GAMES"), `game-${build}`), gamePath);
}

async function startGame(build: "buggy" | "fixed") {
  installGame(build);
  const game = rig.start("stdbuf", "-oL", gamePath);
  await once(game.stdout, "data");
  return game;
}

/** Returns the words that the game lists afterwards. */
async function play(game: ChildProcessWithoutNullStreams, ...moves: string[]) {
  game.stdin.write(`${[...moves, "list"].join("\n")}\n`);
  let said = "";
  while (!/words:.*\n/.test(said)) said += (await once(game.stdout, "data"))[0];
  return /words: ?(.*)/.exec(said)?.[1];
}

async function quit(game: ChildProcessWithoutNullStreams) {
  game.stdin.end();
  assert.deepEqual(await once(game, "exit"), [0, null]);
}

async function newDocument(pid?: number) {
  await page.goto("about:blank");
  await page.goto(address);
  if (!pid) return;
  await page.getByRole("textbox", { name: "Search processes" }).fill(`${gameName} ${pid}`);
  await rows(page, "Processes").filter({ hasText: gameName }).click();
}

const awaitRecording = () => page.getByTestId("status").getByText("Recording").waitFor();
const clause = (number: number) => sheet.getByRole("region", { name: `Clause ${number}`, exact: true });
const box = (within: Locator, name: string) => within.getByLabel(name, { exact: true });

async function fillClause(number: number, probe: string[], parts: { Predicate?: string; Action?: string }) {
  if (number > 1) await button(page, "Add a clause").click();
  for (const [index, name] of ["Provider", "Module", "Function", "Name"].entries())
    await box(clause(number), name).fill(probe[index] ?? "");
  for (const [name, text] of Object.entries(parts)) await box(clause(number), name).fill(text);
}

async function column(name: string) {
  const headings = await page.getByRole("grid", { name: "Events" }).getByRole("columnheader").allTextContents();
  assert.ok(headings.includes(name), `${name} is not among ${headings}`);
  return rows(page, "Events")
    .locator(`:scope > :nth-child(${headings.indexOf(name) + 1})`)
    .allTextContents();
}

test("Trace Symbol, add a column, filter, and see a stack", async () => {
  const game = await startGame("buggy");
  await newDocument(game.pid);
  await button(page, "Trace Symbol").click();
  await box(sheet, "Symbol").fill("-[Word add");
  await rows(page, "Completions").getByText("-[Word addPiece:]").waitFor();
  await box(sheet, "Symbol").fill("-[Word *]");
  await sheet.getByText(`8 matches in ${gameName}`).waitFor();
  await button(page, "Add track").click();

  await button(page, "-[Word *]").click();
  await box(clause(2), "Record the following data").selectOption("Function");
  await box(sheet, "Keep the previous instrument").uncheck();
  await button(page, "Replace").click();
  await button(page, "Record").click();
  await awaitRecording();
  assert.equal(await play(game, "cat", "dogs"), "cat dogs");
  await filter.fill("addPiece");
  await awaitEvents(page, 14); // each letter, in the word and in its copy; it is still recording
  await stopRecording(page);
  assert.deepEqual(await column("Function"), Array(14).fill("-addPiece:"));

  await filter.fill("copyWithZone");
  await rows(page, "Events").filter({ hasText: "-copyWithZone:" }).last().click();
  await page
    .getByRole("list", { name: "Stack" })
    .getByRole("button", { name: /^-\[Game spell:\]/ })
    .waitFor();
  await page.getByLabel("Source").first().waitFor();
  await tab(page, "Call tree").click();
  await page.getByLabel("By stack").check();
  await rows(page, "Call tree").filter({ hasText: "-[Game spell:]" }).first().waitFor();
  await quit(game);
});

test("the word-corruption instrument, then again on the restarted and fixed game", async () => {
  const buggy = await startGame("buggy");
  await newDocument(buggy.pid);
  await button(page, "Build Instrument").click();
  await box(sheet, "Instrument name").fill("Word Corruption Check");
  await box(sheet, "DATA").pressSequentially("int in_words[uintptr_t];"); // no key may be lost
  await fillClause(1, ["objc$target", "Word", "-addPiece:", "entry"], { Action: "in_words[arg2]++;" });
  await box(clause(1), "Record the following data").selectOption("arg2 as a pointer");
  await fillClause(2, ["objc$target", "Word", "-removePiece:", "entry"], { Action: "in_words[arg2]--;" });
  await fillClause(3, ["objc$target", "Piece", "-set*", "entry"], { Predicate: "in_word[arg0]" });
  await clause(3).getByRole("alert").filter({ hasText: "in_word" }).waitFor();
  await box(clause(3), "Predicate").fill("in_words[arg0]");
  await box(clause(3), "Record").selectOption("+assertion");
  await box(clause(3), "Record the following data").selectOption("Function");
  await sheet.getByRole("button", { name: "Save" }).click();

  await button(page, "Record").click();
  await awaitRecording();
  assert.notEqual(await play(buggy, "cat", "shake"), "cat");
  await page.getByRole("button", { name: /failure · 3 events/ }).click();
  await stopRecording(page);
  await awaitEvents(page, 3);
  assert.deepEqual(await column("Function"), Array(3).fill("-setLetter:"));
  await quit(buggy);

  const fixed = await startGame("fixed");
  await button(page, "Record").click();
  await button(page, `Record ${fixed.pid}`).click();
  await awaitRecording();
  assert.equal(await play(fixed, "cat", "shake"), "cat");
  await page.getByRole("button", { name: /event · [1-9]/ }).waitFor();
  await stopRecording(page);
  await page.getByRole("button", { name: /failure · 0 events/ }).waitFor();
  await tab(page, "Compare").click();
  await page.getByText("Failed assertions: 3 before, 0 now.").waitFor();
  await quit(fixed);

  const saved = join(rig.folder, "dowse/instruments/word-corruption-check.d");
  const recorder = rig.start(setting("DOWSE"), "record", "-q", "-i", saved, "-o", "same.dowse", "--", gamePath);
  await quit(recorder);
});

test("word progression from static probes, in a launched game, where markup stays text", async () => {
  installGame("fixed");
  await newDocument();
  await tab(page, "Launch a command").click();
  await page.getByLabel("Command and arguments").first().fill(`./${gameName}`);
  await button(page, "Build Instrument").click();
  await tab(page, "D source").click();
  await box(sheet, "D source").fill(`#pragma instrument name "Word Progression <b>"
    #pragma instrument point step(name string probe, string word, time took)
    wordgame*:::start-word { self->start = timestamp; step(probename, "", 0); }
    wordgame*:::word-progress { step(probename, arg0, 0); }
    wordgame*:::end-word { step(probename, arg0, timestamp - self->start); }`);
  await sheet.getByRole("button", { name: "Save" }).click();
  await button(page, "Record").click();
  await awaitRecording();
  const markup = "<img/src=x/onerror=alert(1)>";
  await tab(page, "Console").click();
  for (const line of ["cat", markup]) {
    await page.getByRole("textbox", { name: "Input" }).fill(line);
    await page.keyboard.press("Enter");
  }
  await page
    .getByLabel("Output")
    .filter({ hasText: "kept: cat" })
    .filter({ hasText: "no piece left for '<'" })
    .filter({ hasText: markup })
    .waitFor();
  await button(page, "End input").click();
  await button(page, "Record").waitFor();
  await tab(page, "Events").click();
  await awaitEvents(page, 7);
  assert.deepEqual((await column("Word")).slice(0, 5), ["", "c", "ca", "cat", "cat"]);
  assert.deepEqual((await column("Probe")).slice(3, 6), ["word-progress", "end-word", "start-word"]);
  assert.notEqual((await column("Took"))[4], "0 ns");
  assert.equal(await page.locator("main img, b").count(), 0);
});

test("a traced string stays text in every view; select, export, save and open", async () => {
  const markup = "<img src=x onerror=alert(1)><b>";
  await newDocument();
  await tab(page, "Launch a command").click();
  await page.getByLabel("Command and arguments").first().fill("no-such-program");
  await button(page, "Library").click();
  await box(sheet, "Search the library").fill("variables looks up");
  await box(sheet, "Environment").check();
  await button(page, "Done").click();
  await button(page, "Record").click();
  await page.getByLabel("Output").filter({ hasText: "command not found" }).waitFor();

  await button(page, "Change the target or its options…").click();
  await box(sheet, "Engine options").fill("-x engine=kernel");
  await sheet.getByRole("alert").filter({ hasText: "every process" }).waitFor();
  await box(sheet, "Engine options").fill("");
  await sheet.getByLabel("Command and arguments").first().fill(`date -d 'TZ="${markup}" 12:00'`);
  await sheet.getByRole("textbox", { name: "Environment" }).fill("LC_ALL=C");
  await sheet.getByRole("button", { name: "Record" }).click();
  await page.getByRole("button", { name: /change · [1-9]/ }).click();
  await button(page, "Record").waitFor();
  await filter.fill("onerror");
  await rows(page, "Events").filter({ hasText: markup }).first().click();
  await page.getByRole("complementary").getByText(markup).waitFor();
  await filter.fill("");
  await tab(page, "Summary").click();
  await rows(page, "Summary").filter({ hasText: "TZ" }).waitFor();
  await tab(page, "Call tree").click();
  await page.getByLabel("Invert").check();
  await rows(page, "Call tree").first().waitFor();
  await tab(page, "Flame graph").click();
  await page.getByRole("img", { name: "Flame graph" }).waitFor();
  assert.equal(await page.locator("main img, nav img, b").count(), 0);

  await button(page, "Export").click();
  await sheet.getByText("CSV").click();
  const [download] = await Promise.all([
    page.waitForEvent("download"),
    sheet.getByRole("button", { name: "Export" }).click(),
  ]);
  assert.ok(readFileSync(await download.path(), "utf8").includes(markup));

  await page.getByRole("region", { name: "Timeline" }).focus();
  await page.keyboard.press("[");
  await button(page, /selected$/).waitFor();
  await page.keyboard.press("Escape");
  await button(page, /selected$/).waitFor({ state: "detached" });

  await button(page, "Save").click();
  await sheet.getByLabel("Path").first().fill(join(rig.folder, "kept.dowse"));
  await sheet.getByRole("button", { name: "Save" }).click();
  await button(page, "Open").click();
  await rows(page, "Files").filter({ hasText: "kept.dowse" }).dblclick();
  await page.locator(".runs .current").getByText("kept.dowse").waitFor();
  await page.getByRole("button", { name: /change · [1-9]/ }).waitFor();
  rmSync(join(rig.folder, "kept.dowse"));
  await button(page, "Close this run").click();
  await page.locator(".runs").getByText("kept.dowse").waitFor({ state: "detached" });
});

test("an opened file's instruments and command run only after they were shown", async () => {
  const mark = join(rig.folder, "mark");
  const source = `#pragma instrument name "Time Profiler"
    #pragma instrument point unused()
    #pragma D option destructive
    BEGIN { system("touch ${mark}"); }`;
  writeFileSync(join(rig.folder, "sent.d"), source);
  await quit(rig.start(setting("DOWSE"), "record", "-q", "-i", "./sent.d", "-o", "sent.dowse", "--", "true", "a b"));
  rmSync(mark);
  await page.goto(await rig.serve("sent.dowse"));
  await button(page, "Replay").click();
  await sheet.getByText("true 'a b'").waitFor();
  await page.keyboard.press("Enter");
  await page.getByRole("navigation").getByText("from sent.dowse").click();
  await button(page, "Trust and save a copy").waitFor();
  await button(page, "Cancel").click();
  await page.getByRole("region", { name: "Timeline" }).getByText("Time Profiler").dblclick();
  await sheet.getByRole("note").filter({ hasText: "sent.dowse" }).waitFor();
  await button(page, "Cancel").click();

  await button(page, "Record").click();
  await tab(page, "Launch a command").click();
  await sheet.getByLabel("Command and arguments").first().fill("true");
  await sheet.getByRole("button", { name: "Record" }).click();
  await sheet.getByText(`system("touch ${mark}")`).waitFor();
  assert.ok(!existsSync(mark));
  await button(page, "Trust and record").click();
  await page.locator(".runs .current").getByText("true").waitFor();
  await button(page, "Replay").and(page.locator(":enabled")).waitFor();
  assert.ok(existsSync(mark));
});

test("a row for each process, whose events it chooses", async () => {
  await newDocument();
  await page
    .getByRole("button", { name: /^File Activity/ })
    .first()
    .click();
  await tab(page, "Launch a command").click();
  await page.getByLabel("Command and arguments").first().fill("sh -c 'head -c1 /dev/zero; wc /dev/null; true'");
  await page.getByRole("textbox", { name: "Environment" }).fill("LC_ALL=C");
  await page.getByLabel("Include child processes").check();
  await button(page, "Start recording").click();
  await button(page, "Replay").and(page.locator(":enabled")).waitFor();
  await button(page, "Show the processes of operations").click();
  await page.locator(".row.process").nth(2).click();
  await button(page, /^\w+ \d+$/).waitFor();
  await rows(page, "Events").filter({ hasText: "/dev/null" }).first().waitFor();
  await rows(page, "Events").filter({ hasText: "/dev/zero" }).first().waitFor({ state: "detached" });
  assert.equal(new Set(await column("Process")).size, 1);
});

test("no graph or view leaves a part of the run out, or misstates it, in silence", async () => {
  const sources = {
    first: `#pragma instrument point never()
      #pragma instrument value level(name string series, weight int height)
      #pragma instrument samples profile(weight time cost, name string state)
      BEGIN { ${Array.from({ length: 11 }, (_, n) => `level("s${n}", 1000);`).join(" ")} }
      BEGIN { profile(1000, "blocked"); @first = count(); }`,
    trackless: `BEGIN { @second["hidden"] = sum(42); }`,
  };
  for (const [id, source] of Object.entries(sources)) writeFileSync(join(rig.folder, `${id}.d`), source);
  const words = "record -q -i ./first.d -i ./trackless.d -o parts.dowse -- true".split(" ");
  await quit(rig.start(setting("DOWSE"), ...words));
  await page.goto(await rig.serve("parts.dowse"));
  await page.getByRole("button", { name: /never · 0 events/ }).waitFor();
  await page.getByRole("img", { name: "Graph of profile: blocked" }).waitFor();
  await page.getByRole("img", { name: /^Graph of level: .* 3 not drawn$/ }).waitFor();
  await tab(page, "Call tree").click();
  await rows(page, "Call tree").first().waitFor();
  assert.doesNotMatch(await page.getByRole("grid", { name: "Call tree" }).innerText(), /,000/);
  await tab(page, "Aggregations").click();
  await page.getByRole("heading", { name: "first · @first" }).waitFor();
  await page.getByRole("row", { name: "hidden 42" }).waitFor();
});

test("a line graph names each process and its unit, and claims no peak", async () => {
  const words = "record -q --follow -i activity -o both.dowse -- sh -c".split(" ");
  await quit(rig.start(setting("DOWSE"), ...words, "(sleep 2; : >slept) & until [ -e slept ]; do :; done"));
  await page.goto(await rig.serve("both.dowse"));
  await page.getByRole("img", { name: /^Graph of memory(?=.*target: resident)(?=.*sleep \d+: resident)/ }).waitFor();
  await page.evaluate(() => {
    const { fillText } = CanvasRenderingContext2D.prototype;
    CanvasRenderingContext2D.prototype.fillText = function (...drawn) {
      if (/^highest drawn [\d.]+%$/.test(drawn[0])) this.canvas.dataset.testid = "labelled";
      fillText.apply(this, drawn);
    };
  });
  await page.emulateMedia({ colorScheme: "dark" }); // which draws it again
  await page.getByTestId("labelled").waitFor();
  await page.emulateMedia({ colorScheme: null });
});

test("a run says that the kernel engine widened it to every process", async (context) => {
  const call = async (route: string, body: object) =>
    (await fetch(`${address}api/${route}`, { method: "POST", body: JSON.stringify(body) })).json();
  const { obstacle_to_all: obstacle } = await call("session", {});
  if (obstacle) return context.skip(obstacle.message);
  const pragma = "#pragma D option engine=kernel";
  for (const [head, settings, warnings] of [
    ["", "engine=kernel", 1],
    [pragma, "engine=inproc", 0],
    [pragma, "", 1],
  ] as const) {
    const instruments = [{ id: "begun", source: `${head}\nBEGIN { @begun = count(); }` }];
    const { run } = await call("record", { target: { command: "true" }, instruments, settings });
    await page.goto("about:blank");
    await page.goto(`${address}#${run}`);
    await button(page, "Replay").and(page.locator(":enabled")).waitFor();
    assert.equal(await page.getByRole("status").filter({ hasText: "those of every process" }).count(), warnings);
  }
  await page.getByRole("banner").getByRole("button", { name: /true/ }).click();
  await sheet.getByRole("alert").filter({ hasText: "every process" }).waitFor();
});

test("slow listings leave the page its connections, and it says Recording only once the probes are armed", async (context) => {
  context.after(() => page.unrouteAll({ behavior: "ignoreErrors" }));
  const unanswered: Request[] = [];
  await page.route("**/api/probes", (route) => unanswered.push(route.request()));
  await newDocument();
  await tab(page, "Launch a command").click();
  await page.getByLabel("Command and arguments").first().fill("cat");
  await button(page, "Build Instrument").click();
  for (const number of [1, 2, 3]) {
    await fillClause(number, ["pid$target", "libc", "write", "entry"], {});
    await box(clause(number), "Function").focus();
    await sheet.getByText("It compiles.").waitFor();
  }
  const open = () => unanswered.filter((request) => !request.failure()).length;
  while (open() < 2) await page.waitForResponse("**/api/runs");
  await page.waitForResponse("**/api/runs");
  assert.equal(open(), 2);
  await sheet.getByRole("button", { name: "Save" }).click();

  await page.route("**/api/contents", async (route) =>
    route.fulfill({ json: { ...(await (await route.fetch()).json()), duration: 0 } }),
  );
  await button(page, "Record").click();
  for (let turn = 0; turn < 3; turn++) await page.waitForResponse("**/api/contents");
  assert.ok(await page.getByText("Arming the probes…").isVisible());
  await page.unroute("**/api/contents");
  await awaitRecording();
  await stopRecording(page);
});
