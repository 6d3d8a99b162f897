// The filter of runs: patterns for names and comparisons, such as `lr < 0.01 and not (seed0 or val_loss:min > 2)`.

import { matcher } from "../base/names.js";

/** @typedef {import("./runs.js").Run} Run */
/** @typedef {(run: Run) => boolean} Test */
/** @typedef {(name: string) => ((run: Run) => Hparam | undefined) | undefined} Fields */

const TOKEN = /"[^"]*"(?::\w+)?|'[^']*'(?::\w+)?|[<>!=]=|[<>=~()]|(?:[^\s<>=~()!]|!(?!=))+/g;
const OPERATOR = /^([<>!=]=|[<>=~])$/;

/** @param {string} token */
const unquoted = (token) => token.replace(/^(["'])(.*)\1/s, "$2");

/** @param {Hparam | undefined} value @param {string} operator @param {string} text */
function holds(value, operator, text) {
  if (value === null || value === undefined) return operator === "!=";
  const numbers = typeof value !== "boolean" && value !== "" && !Number.isNaN(Number(value) + Number(text));
  // Many writers keep a float32, which differs from the number as typed.
  const isEqual = numbers
    ? Number(value) === Number(text) || value === Math.fround(Number(text))
    : String(value).toLowerCase() === text.toLowerCase();
  if (isEqual) return operator.endsWith("=") && operator !== "!=";
  if (operator[0] === "<") return Number(value) < Number(text);
  return operator[0] === ">" ? Number(value) > Number(text) : operator === "!=";
}

/** @param {string} pattern @returns {Test} */
function byName(pattern) {
  const matches = matcher(pattern);
  return ({ name }) => matches(name);
}

/** @param {string} name @param {string} operator @param {string} text @param {Fields} fields @returns {Test} */
function comparison(name, operator, text, fields) {
  const read = fields(name);
  // Folders are often named like "lr=0.01,seed=1".
  if (!read && operator === "=") return byName(`${name}=${text}`);
  if (!read) throw new Error(`No hyperparameter or tag is named ${name}.`);
  if (/[<>]/.test(operator) && Number.isNaN(Number(text))) throw new Error(`${text} is not a number.`);
  if (operator !== "~") return (run) => holds(read(run), operator, text);
  const matches = matcher(text);
  return (run) => matches(String(read(run) ?? ""));
}

/** @param {string[]} tokens @param {Fields} fields */
function parse(tokens, fields) {
  /** @param {string} word */
  const skip = (word) => tokens[0]?.toLowerCase() === word && Boolean(tokens.shift());

  function word() {
    const token = tokens.shift();
    if (token === undefined) throw new Error("The filter is not finished.");
    if (OPERATOR.test(token) || token === ")") throw new Error(`Expected a name or a value at ${token}`);
    return unquoted(token);
  }

  /** @returns {Test} */
  function term() {
    if (skip("not")) {
      const test = term();
      return (run) => !test(run);
    }
    if (skip("(")) {
      const test = any();
      if (!skip(")")) throw new Error("A bracket is not closed.");
      return test;
    }
    const name = word();
    return OPERATOR.test(tokens[0]) ? comparison(name, String(tokens.shift()), word(), fields) : byName(name);
  }

  /** Terms side by side must all hold, with or without "and". @returns {Test} */
  function all() {
    const tests = [term()];
    while (skip("and") || (tokens.length && !/^(or|\))$/i.test(tokens[0]))) tests.push(term());
    return (run) => tests.every((test) => test(run));
  }

  /** @returns {Test} */
  function any() {
    const tests = [all()];
    while (skip("or")) tests.push(all());
    return (run) => tests.some((test) => test(run));
  }

  const test = any();
  if (tokens.length) throw new Error("A bracket is not opened.");
  return test;
}

/**
 * Throws an error that says what is wrong with the filter.
 * @param {string} filter
 * @param {Fields} fields
 * @returns {Test}
 */
export function compileFilter(filter, fields) {
  const text = filter.trim();
  // One word is a pattern, brackets and all, unless it is a single comparison.
  const isComparison = /^[^<>=~(]+([<>!=]=|[<>=~])[^<>=~,/]*$/.test(text);
  return /[\s"']/.test(text) || isComparison ? parse(text.match(TOKEN) ?? [], fields) : byName(text);
}

/** A name or a value as the filter needs it written. @param {string} text */
export const quoted = (text) =>
  /^[^\s<>=~()!"']+$/.test(text) ? text : text.includes('"') ? `'${text}'` : `"${text}"`;
