// The source of data for a report. It answers the server's questions from pieces inside the page.

import { unpack } from "./packet.js";
import { curvesFrom } from "./snapshot-curves.js";

const scripts = document.querySelectorAll('script[type="text/plain"]');
export const isSnapshot = scripts.length > 0;

/** @param {number} number */
async function inflate(number) {
  const text = atob(scripts[number].textContent ?? "");
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  const stream = new Response(bytes).body?.pipeThrough(new DecompressionStream("deflate"));
  return unpack(await new Response(stream).arrayBuffer(), true);
}

/** @type {ReturnType<typeof inflate>[]} */
const pieces = [];

/** @param {number} number */
function piece(number) {
  pieces[number] ??= inflate(number);
  return pieces[number];
}

const catalogue = () => piece(scripts.length - 1);

/** @param {Kind} kind @param {string} tag */
async function pieceOf(kind, tag) {
  const numbers = (await catalogue()).pieces[kind] ?? {};
  if (!Object.hasOwn(numbers, tag)) throw new Error(`This report has no tag ${tag}.`);
  return piece(numbers[tag]);
}

/** @param {FrameKind} kind @param {string} tag @returns {Promise<(FrameSeries & { frames: Frame[] })[]>} */
const seriesOf = async (kind, tag) => (await pieceOf(kind, tag)).series;

/** @param {CurvesQuestion} question */
async function curves(question) {
  const along = typeof question.x === "string" ? null : await pieceOf("scalars", question.x.tag);
  return curvesFrom(await pieceOf("scalars", question.tag), along, (await catalogue()).runs, question);
}

/** @type {Source} */
export const snapshot = {
  catalogue,
  curves: async ({ charts }) => ({ charts: await Promise.all(charts.map(curves)) }),
  table: async ({ tags }) => ({
    tags: await Promise.all(tags.map(async (tag) => (await pieceOf("scalars", tag)).table)),
  }),
  steps: async ({ kind, tag, runs }) => ({
    series: (await seriesOf(kind, tag)).filter(({ run }) => runs.includes(run)),
  }),
  async frames({ kind, tag, frames }) {
    const series = await seriesOf(kind, tag);
    return { frames: frames.flatMap(([id, index]) => series.find(({ run }) => run === id)?.frames[index] ?? []) };
  },
  details: ({ key }) => piece(Number(key)),
};
