// Questions that are asked at the same moment, such as those of all charts in view, travel as one request.

import { source } from "./store.js";

// The server's limit.
const MOST_QUESTIONS = 64;

/**
 * @template Question, Answer
 * @param {(questions: Question[]) => Promise<Answer[]>} askAll
 * @returns {(question: Question) => Promise<Answer>}
 */
function batched(askAll) {
  /** @type {{ questions: Question[], answers: Promise<Answer[]> } | null} */
  let open = null;
  return async (question) => {
    if (!open || open.questions.length === MOST_QUESTIONS) {
      /** @type {Question[]} */
      const questions = [];
      const answers = Promise.resolve().then(() => {
        open = null;
        return askAll(questions);
      });
      open = { questions, answers };
    }
    const place = open.questions.push(question) - 1;
    return (await open.answers)[place];
  };
}

export const askCurves = batched(
  async (/** @type {CurvesQuestion[]} */ charts) => (await source.curves({ charts })).charts,
);
export const askFigures = batched(async (/** @type {string[]} */ tags) => (await source.table({ tags })).tags);
