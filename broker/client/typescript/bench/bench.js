// Times the client and its worker beside BullMQ, on the same delayed jobs. Run it with npm run bench.
import console from "node:console";
import { randomUUID } from "node:crypto";
import { performance } from "node:perf_hooks";
import process from "node:process";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { contenders, versions } from "./contenders.js";

const defaults = { jobs: 100_000, runs: 3, concurrency: 100 };
const { values } = parseArgs({ options: Object.fromEntries(Object.keys(defaults).map((name) => [name, { type: "string" }])) });
const { jobs: count, runs, concurrency } = { ...defaults, ...Object.fromEntries(Object.entries(values).map(([name, text]) => [name, Number(text)])) };
if (![count, runs, concurrency].every((n) => Number.isInteger(n) && n > 0)) throw new Error("--jobs, --runs and --concurrency take whole numbers from 1");

const [delay, inFlight, batchSize, batchesInFlight] = [2000, 256, 500, 4];
const jobs = Array.from({ length: count }, (_, n) => ({ id: randomUUID(), delay, data: { n, text: "x".repeat(236) } }));
const batches = Array.from({ length: Math.ceil(count / batchSize) }, (_, i) => jobs.slice(i * batchSize, (i + 1) * batchSize));
const few = jobs.slice(0, Math.ceil(count / 20));

async function rate(done, work) {
  const began = performance.now();
  await work();
  return (1000 * done) / (performance.now() - began);
}

async function sendAll(items, atOnce, send) {
  const next = items.values();
  await Promise.all(Array.from({ length: atOnce }, async () => {
    for (const item of next) await send(item);
  }));
}

/** Runs from a worker's start until the server has the last confirmation. It fails unless each job is handled once. */
async function workRate(server) {
  await sendAll(batches, batchesInFlight, server.addMany);
  await sleep(delay);
  const seen = new Set();
  let calls = 0, handledAll, stop;
  const all = new Promise((resolve) => (handledAll = resolve));
  const handle = ({ n }) => {
    calls++;
    if (seen.add(n).size === count) handledAll();
  };
  const perSecond = await rate(count, async () => (stop = await server.work(concurrency, handle, all)));
  await stop();
  if (calls !== count) throw new Error(`${count} jobs were handled ${calls} times`);
  return perSecond;
}

const measures = {
  "Adds, one at a time": (server) => rate(few.length, () => sendAll(few, 1, server.add)),
  [`Adds, ${inFlight} in flight`]: (server) => rate(count, () => sendAll(jobs, inFlight, server.add)),
  [`Adds, in batches of ${batchSize}`]: (server) => rate(count, () => sendAll(batches, batchesInFlight, server.addMany)),
  [`Due jobs through one worker, concurrency ${concurrency}`]: workRate,
};

const row = (cells) => console.log(`| ${cells.join(" | ")} |`);
const rounded = (n) => Number(n.toPrecision(3)).toLocaleString("en");
const median = (sorted) => sorted[Math.floor(sorted.length / 2)];

console.log(`${count} jobs of about 256 bytes, each delayed by ${delay} ms. Node ${process.versions.node}, ${versions}.`);
console.log(`Jobs a second: the median of ${runs} runs, with the lowest and highest.\n`);
for (const { name, durability } of contenders) console.log(`- ${name}: ${durability}.`);
console.log();
const heading = ["Measure", ...contenders.map(({ name }) => name), "Ratios"];
row(heading);
row(heading.map(() => "---"));
for (const [title, measure] of Object.entries(measures)) {
  const samples = contenders.map(() => []);
  for (let run = 0; run < runs; run++) {
    for (const [i, contender] of contenders.entries()) {
      const server = await contender.start();
      samples[i].push(await measure(server).finally(server.stop));
    }
  }
  for (const rates of samples) rates.sort((a, b) => a - b);
  const figures = samples.map((rates) => `${rounded(median(rates))} (${rounded(rates[0])}–${rounded(rates.at(-1))})`);
  row([title, ...figures, samples.slice(1).map((rates) => `${(median(samples[0]) / median(rates)).toFixed(1)}×`).join(", ")]);
}
