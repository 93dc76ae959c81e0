// The builder's form must not change what an instrument means. The real compiler is the judge.
import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { addColumn, removeColumn } from "../src/builder/draft";
import { readDraft } from "../src/builder/read";
import { mask } from "../src/builder/scan";
import { mistakesIn, readMistakes, writeDraft } from "../src/builder/write";

const [address = "", folder = ""] = process.argv.slice(2);

async function check(source: string): Promise<{ ok: boolean; diagnostics: string }> {
  return (await fetch(`${address}api/check`, { method: "POST", body: JSON.stringify({ source }) })).json();
}

const sortedWords = (source: string) =>
  mask(source.replace(/^#(\\\n|.)*/gm, ""))
    .match(/[A-Za-z_]\w*/g)
    ?.sort();

for (const name of readdirSync(folder))
  test(`${name} comes through the form whole`, async () => {
    const original = readFileSync(join(folder, name), "utf8");
    const { source } = writeDraft(readDraft(original));
    assert.deepEqual(await check(source), { ok: true, diagnostics: "" });
    assert.deepEqual(sortedWords(source), sortedWords(original));
    assert.deepEqual(readDraft(source), readDraft(original));
  });

const SPANS = `#pragma instrument interval job(key int id) -> (int result)
pid$target::start:entry /arg0 / 2/ { job_begin(arg0) }
pid$target::finish:entry { if (arg1) { job_end(arg0, (1, 2)); } printf("job_end(0, 0)"); }
pid$target::fail:entry { self->x = 1; job_end(arg0, -1); }`;

test("a column is added to, and removed from, every call", async () => {
  const draft = readDraft(SPANS);
  const [first, second, third] = draft.clauses;
  const [track] = draft.tracks;
  assert.ok(first && second && third && track?.second[0]);
  assert.equal(first.predicate, "arg0 / 2");
  addColumn(draft, third, { roles: [], type: "string", name: "id" }, "probefunc");
  assert.deepEqual(third.record?.values, ["arg0", "-1", "probefunc"]);
  removeColumn(draft, track, track.second[0]);
  assert.equal(second.action, 'if (arg1) { job_end(arg0, ""); } printf("job_end(0, 0)");');
  const { source } = writeDraft(draft);
  assert.match(source, /job\(key int id\) -> \(string id2\)/);
  assert.deepEqual(await check(source), { ok: true, diagnostics: "" });
});

test("an error is placed in the part of the form that has it", async () => {
  const { source, origins } = writeDraft(readDraft(SPANS.replace("self->x = 1;", "\nself->x = 1;\ntrace(probefun);")));
  const [mistake] = mistakesIn("2.action", readMistakes((await check(source)).diagnostics), origins);
  assert.deepEqual([mistake?.line, mistake?.column, mistake?.length], [2, 7, 8]);
  assert.match(mistake?.message ?? "", /did you mean 'probefunc'/);
});
